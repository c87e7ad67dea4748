"""Starts Creche's hooks in a project's own Python, which runs this since it is on PYTHONPATH.

That may be any Python from 3.8 on, with none of Creche installed.
"""

import importlib.util
import os
import sys

# Each job's module, by the variable that asks for it.
JOBS = {"CRECHE_REDIRECT": "_creche_redirect", "CRECHE_RESULTS": "_creche_runners"}

jobs = [importlib.import_module(JOBS[variable]) for variable in JOBS if variable in os.environ]
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
for job in jobs:
    job.install()

# This file has hidden any other of its name.
this = sys.modules.pop("sitecustomize")
if importlib.util.find_spec("sitecustomize"):
    importlib.import_module("sitecustomize")
sys.modules.setdefault("sitecustomize", this)
