"""Putting Creche into the settings of each host, and taking it out again."""
