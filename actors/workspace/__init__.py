"""The project's files, through git."""
