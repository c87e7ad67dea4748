"""Reads a check's command and the scripts behind it."""
