"""What the tests of real daemons share."""

import os
import signal

import psutil

from tests.machine import survivors

ASKING = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("Write it."))
"""


class Fifo:
    """A shell command that says its pid, and waits for a word."""

    def __init__(self, machine):
        self._said, self._go = machine.root / "said", machine.root / "go"
        os.mkfifo(self._said)
        os.mkfifo(self._go)
        self.command = f"echo $$ > '{self._said}'; cat '{self._go}'"

    def reached(self):
        return psutil.Process(int(self._said.read_text()))

    def open(self, word="go"):
        self._go.write_text(word)


def gone(*processes):
    return not survivors(processes, timeout=20)


def kill_daemon(machine, number=signal.SIGKILL, env=None):
    daemon = psutil.Process(machine.json("status", env=env)["pid"])
    daemon.send_signal(number)
    assert gone(daemon)


def commit_all(machine):
    """Makes the project a repository, with all that it has now in one commit."""
    identity = "-c user.name=Ada -c user.email=ada@example.com"
    script = f"git init -q && git add -A && git {identity} commit -qm First"
    assert machine.run("sh", "-c", script).returncode == 0
