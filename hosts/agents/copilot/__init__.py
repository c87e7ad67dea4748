"""GitHub Copilot CLI, as a host and as a dispatch target."""
