"""Starts Creche's hooks in a project's own Python, which runs this since it is on PYTHONPATH.

That may be any Python, even 2.7, with none of Creche installed.
"""

import os
import sys

# Each job: the variable that asks for it, its module, and the oldest Python that it runs on.
JOBS = [
    ("CRECHE_REDIRECT", "_creche_redirect", (3, 6)),
    ("CRECHE_RESULTS", "_creche_runners", (3, 7)),
]

# A virtualenv that is called by its path gives way to its overlay, where pip may install.
paths = os.environ.get("CRECHE_OVERLAYS", "").split("\n")
for base, overlay in zip(paths[::2], paths[1::2]):  # noqa: B905 (Old Pythons have no `strict`.)
    python = os.path.join(overlay, "bin", "python")
    arguments = getattr(sys, "orig_argv", None)  # From Python 3.10.
    if arguments and os.path.realpath(sys.prefix) == base and os.path.exists(python):
        arguments[0] = python
        os.execv(python, arguments)

jobs = [
    __import__(module)
    for variable, module, oldest in JOBS
    if variable in os.environ and sys.version_info >= oldest
]
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
for job in jobs:
    job.install()

# This file has hidden any other of its name.
this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", this)
