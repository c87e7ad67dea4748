"""Measures one row, in a process of its own: ROW SCRATCH FOLDER quick|full."""

import contextlib
import importlib
import logging
import resource
import signal
import sys
from pathlib import Path

import trio

from bench.lab import Lab

row, scratch, folder, size = sys.argv[1:]
soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
for wanted in (10240, 65536):  # Every contender needs descriptors for thousands of children.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
logging.getLogger("creche").setLevel(logging.ERROR)  # There is no desktop to notify of each run.
module = importlib.import_module(f"bench.rows.{row}")
trio.run(module.measure, Lab(Path(scratch), Path(folder), size == "quick"))
