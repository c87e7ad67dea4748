"""`creche init`: finds a project's commands, tries them, and writes its settings."""
