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
