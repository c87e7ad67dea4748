"""Starts Creche's hooks in a Python that ignores PYTHONPATH, and then what it was meant to run.

python -I _creche_isolated.py (-m MODULE | -c CODE | SCRIPT) [ARGUMENT...]
"""

import importlib
import os
import runpy
import sys

has_own_folder = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
if has_own_folder:
    del sys.path[0]
sys.path.insert(0, os.path.dirname(__file__))  # It takes itself out again.
sys.modules.pop("sitecustomize", None)
importlib.import_module("sitecustomize")

kind = sys.argv[1]
if has_own_folder:
    is_script = kind not in ("-m", "-c")
    sys.path.insert(0, os.path.dirname(os.path.realpath(kind)) if is_script else os.getcwd())
if kind == "-m":
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
elif kind == "-c":
    code = sys.argv.pop(2)
    del sys.argv[0]
    exec(compile(code, "<string>", "exec"), vars(sys.modules["__main__"]))
else:
    del sys.argv[0]
    runpy.run_path(kind, run_name="__main__")
