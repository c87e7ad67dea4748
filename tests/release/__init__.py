"""Holds today's code to every release, through what each release wrote into a folder here.

`write.py` makes such a folder, and the tests find it by themselves. Never edit one.
"""
