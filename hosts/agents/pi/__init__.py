"""pi, as a host and as a dispatch target."""
