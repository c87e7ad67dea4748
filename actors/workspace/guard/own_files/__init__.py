"""Sees that a check tests the files of its own checkout, whatever is installed."""
