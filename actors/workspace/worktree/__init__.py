"""Private copies of a project: how one is made, applied, landed and removed.

`actions.py` leads from each method of a process's worktree to the file that does it. Every action
may be repeated after a crash, since the `Ledger` has what it did before.
"""
