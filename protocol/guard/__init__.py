"""What keeps a check honest, as data and pure rules.

`trials.py` and `assessment.py` say what the runs of a check come to, and `evidence.py` is what a
process gets of that. What no run can show is read from the change itself: `source/` makes
statements of its files, in which `edited_tests/` and `tricks/` look.
"""
