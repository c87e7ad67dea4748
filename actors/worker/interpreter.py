"""A worker's Python, from outside: how it is started, its limit on memory, and why it ended."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.program import Program
from creche.actors.worker.dependencies import provide
from creche.actors.worker.execution import ProcessLost
from creche.protocol.base.text import shorten
from creche.protocol.journal.events import Source

ENV = {"PYTHONHASHSEED": "0"}  # So that sets iterate alike in every replay.
_PYTHON = (sys.executable, "-P")  # The workspace's files must not stand in for our own imports.
# Dependencies go first on the path, before Creche imports anything that they have a copy of. Not by
# PYTHONPATH, which every other Python that a step starts would inherit.
_WITH_DEPENDENCIES = (
    "import runpy, site, sys; sys.path.insert(0, sys.argv.pop()); site.addsitedir(sys.path[0]); "
    "runpy.run_module('creche.actors.worker', run_name='__main__', alter_sys=True)"
)
_MEMORY_POLL_S = 0.25
_STDERR_TAIL_BYTES = 16384
_TRACEBACK_LINE = re.compile(r'File "(.*)", line (\d+)')


async def command(
    dependencies: Sequence[str], environments: Path, context: ExecContext, install_s: float
) -> list[str]:
    """A worker's command line, once its dependencies are installed. Raises NotInstalled."""
    if not dependencies:
        return [*_PYTHON, "-m", "creche.actors.worker"]
    folder = await provide(dependencies, environments, context, install_s)
    return [*_PYTHON, "-c", _WITH_DEPENDENCIES, str(folder)]


async def wait_for_exit(program: Program, source: Source, context: ExecContext) -> ProcessLost:
    """Gives how the worker ended and, if its stderr shows that, where in the process."""
    stderr = bytearray()

    async def keep_tail() -> None:
        async for data in program.stderr:
            stderr.extend(data)
            del stderr[:-_STDERR_TAIL_BYTES]

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_tail)
        code = (await program.wait()).code
    printed = context.secrets.hide(stderr.decode(errors="replace"))
    return ProcessLost(_why_it_ended(code, printed, source), killed=code == -signal.SIGKILL)


async def kill_above(program: Program, limit_mib: int) -> ProcessLost:
    """Wait until the worker has more memory than the limit, and kill it. Gives that reason."""
    while True:
        await trio.sleep(_MEMORY_POLL_S)
        # A reading that fails, as when descriptors are short, is only skipped.
        with contextlib.suppress(OSError, ImportError):
            import psutil

            with contextlib.suppress(psutil.Error):
                worker = psutil.Process(program.pid)
                if worker.memory_info().rss > limit_mib * 2**20:
                    worker.kill()
                    setting = "`worker_memory_mib` in config.toml"
                    return ProcessLost(f"its worker took more than {limit_mib} MiB ({setting})")


def _why_it_ended(code: int, printed: str, source: Source) -> str:
    if "Timeout (" in printed:  # As `faulthandler` begins, when the watchdog ends the worker.
        how = "hung"
    elif code >= 0:
        how = f"exited with {code}"
    else:
        how = f"was ended by signal {-code}"
    for file, line in _TRACEBACK_LINE.findall(printed):
        if file in source.files:
            return f"its worker {how} at {os.path.basename(file)}:{line}"
    _, _, last_line = printed.strip().rpartition("\n")
    if last_line:
        return f"its worker {how} (it last printed: {shorten(last_line, 500)})"
    return f"its worker {how}"
