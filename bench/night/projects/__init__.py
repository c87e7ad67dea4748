"""Nights in projects that have gates of their own, and are set up by `creche init` alone."""
