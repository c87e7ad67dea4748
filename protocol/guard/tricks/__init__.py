"""Finds what is suspect in a change, for a reviewer to answer for. Start at `gathering.py`."""
