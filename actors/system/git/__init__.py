"""The one way to run git. `command.py` says how, and the other two files carry that out."""
