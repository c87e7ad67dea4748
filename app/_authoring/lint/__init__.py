"""Finds what would break a process, by reading it. Begin with `linter.py`."""
