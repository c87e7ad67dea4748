"""Reads the files of a change: as tokens, as statements, and before and after."""
