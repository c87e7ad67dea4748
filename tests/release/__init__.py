"""Holds today's code to every release, through what each release wrote into a folder here.

A folder has the release's unfinished runs, its installed hooks and, from 0.3.0 on, its manual.
`write.py` makes such a folder, and the tests find it by themselves. Never edit one.
"""
