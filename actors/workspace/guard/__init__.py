"""The guard, which runs a check again on a copy with the protected paths as they were.

`checks.py` is the rule. `protocol/guard/protected_paths.py` says which paths are protected,
`protected_changes.py` finds those that have changed, and `restored_copy.py` puts them back.
"""
