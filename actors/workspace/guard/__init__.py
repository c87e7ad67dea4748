"""The guard, which finds out what a check's pass is worth.

`checks.py` is the rule, and `trying.py` makes its trials: in place or in `copies/`, on their
`own_files/` and `own_builds/`, and with `runners/` to hear each test's result.
`protected_changes.py` finds the protected paths that have changed, and `inspection.py` reads the
change. What all that means is in `protocol/guard/`.
"""
