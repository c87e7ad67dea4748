"""Starts Creche's hooks in a Python that ignores PYTHONPATH, and then what it was meant to run.

python -I _creche_isolated.py (-m MODULE | -c CODE | SCRIPT) [ARGUMENT...]
"""

import importlib
import os
import runpy
import sys
import types

has_own_folder = not any(getattr(sys.flags, flag, False) for flag in ("isolated", "safe_path"))
if has_own_folder:
    del sys.path[0]
sys.path.insert(0, os.path.dirname(__file__))  # It takes itself out again.
sys.modules.pop("sitecustomize", None)
importlib.import_module("sitecustomize")

del sys.argv[0]
kind = sys.argv[0]
if has_own_folder:
    folders = {"-m": os.getcwd(), "-c": ""}
    sys.path.insert(0, folders.get(kind, os.path.dirname(os.path.realpath(kind))))

this = sys.modules["__main__"]  # Python 2 empties a module that nothing holds.
main = sys.modules["__main__"] = types.ModuleType("__main__")
vars(main).update(__builtins__=__builtins__, __annotations__={})
if kind == "-m":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
elif kind == "-c":
    exec(compile(sys.argv.pop(1), "<string>", "exec"), vars(main))
elif kind.endswith(".py"):
    main.__file__ = os.path.abspath(kind)
    with open(kind, "rb") as file:
        source = file.read()
    exec(compile(source, main.__file__, "exec"), vars(main))
else:
    runpy.run_path(kind, run_name="__main__")
