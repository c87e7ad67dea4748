"""Runs in words and views, for every surface that shows one."""
