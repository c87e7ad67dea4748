"""The journal's writer, and the databases under it."""
