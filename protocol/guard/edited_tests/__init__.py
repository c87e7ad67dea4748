"""Finds the old tests that a change has altered. Start at `comparison.py`."""
