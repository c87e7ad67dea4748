"""Copies of a checkout, in which a check is tried on other versions of its files."""
