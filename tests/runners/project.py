"""A project on disk, whose commands are run with and without being observed."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.guard.runners.observing import observe
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult


class Project:
    def __init__(self, scratch, files, env=None, name="a shöp"):
        self.top = scratch / name
        self.top.mkdir()
        self.records = scratch / "records"
        self.log = bytearray()
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(scratch),
            "LANG": "C.UTF-8",
            **(env or {}),
        }
        self.write(files)

    def write(self, files):
        for name, text in files.items():
            path = self.top / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))

    def run(self, command, cwd=None):
        """The command's result when nothing observes it."""
        return trio.run(_execute, ShellRequest(command, cwd=cwd), self._context())

    def observe(self, command, cwd=None, junit=(), is_lenient=False):
        """The command's result, and its tests'."""
        return trio.run(
            lambda: observe(
                _execute,
                ShellRequest(command, cwd=cwd),
                self._context(),
                top=str(self.top),
                junit=junit,
                records=self.records,
                is_lenient=is_lenient,
            )
        )

    def _context(self):
        return ExecContext(str(self.top), self.env, spawner=None, log=self.log.extend)


def outcomes(results):
    return {name: case.outcome for name, case in results.cases.items()}


async def _execute(request, context):
    done = await trio.run_process(
        request.argv,
        cwd=os.path.join(context.cwd, request.cwd or ""),
        env={**context.env, **request.env},
        stdin=subprocess.DEVNULL,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    context.log(done.stdout + done.stderr)
    return ShellResult(done.returncode, done.stdout.decode(), done.stderr.decode())
