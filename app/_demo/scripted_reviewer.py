"""Plays the reviewer: a plain command that compares leap.py with Python's own calendar."""

import calendar
import json
import runpy
import sys

if __name__ == "__main__":
    sys.stdin.read()
    is_leap = runpy.run_path("leap.py")["is_leap"]
    wrong = [year for year in range(1600, 2401) if is_leap(year) != calendar.isleap(year)]
    summary = f"It is wrong for {wrong[0]}." if wrong else "It is right from 1600 to 2400."
    print(json.dumps({"approved": not wrong, "summary": summary}))
