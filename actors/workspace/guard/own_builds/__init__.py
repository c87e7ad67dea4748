"""Keeps a worktree, or a throwaway copy, out of every other checkout's builds and environments.

    a variable or a setting that names one for all checkouts    `variables.py`
    the person's Python environment                             `overlays.py`
    a link to one, as `node_modules` may be                     `links.py`
    git's global settings, for `setup` and an agent at `full`   `git_config.py`

`entering.py` applies the first three to a program that is about to start.
"""
