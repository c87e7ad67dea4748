"""The one way to run git. `command.py` says how, and two more files carry that out.

`exclusions.py` has it ignore paths.
"""
