"""The facts that a reader needs in order to compare figures from two machines."""

import contextlib
import os
import platform
import sqlite3
import statistics
import subprocess
import tempfile
from pathlib import Path

import psutil

from bench.lab import ROOT
from bench.results import Stopwatch
from creche.protocol.wire import RELEASE


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware(scratch: Path) -> dict[str, object]:
    return {
        "processor": _processor(),
        "cores": cores(),
        "memoryGib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "fsyncMs": round(_fsync_ms(scratch), 3),
        "loadAtStart": round(os.getloadavg()[0], 2),
    }


def versions() -> dict[str, str]:
    found = {"creche": RELEASE, "python": platform.python_version()}
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        describe = ["git", "describe", "--always", "--dirty"]
        commit = subprocess.check_output(describe, cwd=ROOT, text=True, stderr=subprocess.DEVNULL)
        found["commit"] = commit.strip()
    return found | {"sqlite": sqlite3.sqlite_version}


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


def _fsync_ms(folder: Path) -> float:
    """Near zero on a file system in memory, where durability costs nobody anything."""
    samples = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(51):
            with Stopwatch() as watch:
                file.write(bytes(4096))
                os.fsync(file.fileno())
            samples.append(watch.ms)
    return statistics.median(samples)
