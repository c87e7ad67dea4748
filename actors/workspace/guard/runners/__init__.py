"""Learns each test's result from a check, with no change to its command."""
