"""A stand-in for a Claude Code session, bound to a run of `flows.host_tasks`."""

import json
import shlex
import uuid

from bench.lab import CAPTURES, CRECHE, Daemon, Machine
from bench.results import require
from creche.hosts.agents.identity import caller_from_shell
from creche.protocol import wire
from creche.protocol.present.views import RunView


class Host:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.session_id = str(uuid.uuid4())
        self.caller = caller_from_shell(
            machine.env, str(machine.project), self.session_id, "claude-code"
        )
        self.done = 0
        self.effect_id = ""

    async def begin(self, daemon: Daemon, steps: int = 0, tasks: int = 0) -> None:
        """Start the run, and bring it to a pending task after so many effects of each kind."""
        self.done = steps
        await self._ask(daemon, wire.Start("flows.py:host_tasks", steps, caller=self.caller))
        for _ in range(tasks):
            await self.post(daemon)

    async def post(self, daemon: Daemon) -> None:
        self.done += 1
        await self._ask(daemon, wire.Post(self.effect_id, 1, caller=self.caller))

    def take(self, view: RunView) -> None:
        """The next task's title holds the sum of every result so far."""
        require([e.title for e in view.pending_effects] == [f"sum={self.done}"], view)
        self.effect_id = view.pending_effects[0].effect_id

    def payload(self, capture: str, **fields: str) -> str:
        """What Claude Code gave a hook, as if for this session."""
        captured = json.loads((CAPTURES / capture).read_text())
        ours = {"session_id": self.session_id, "cwd": str(self.machine.project)}
        return json.dumps(captured | ours | fields)

    async def _ask(self, daemon: Daemon, request: wire.OneShot) -> None:
        view = await daemon.connection.ask(request)
        while not view.pending_effects and view.status in ("running", "waiting"):
            view = await daemon.connection.ask(wire.Next(wait_s=60, caller=self.caller))
        self.take(view)


def installed_hook(machine: Machine, moment: str) -> list[str]:
    """The installer's command, less the shell around it."""
    command, _ = machine.run(*CRECHE, "hook", "claude-code", moment, "--print-command")
    words = shlex.split(command)
    return words[: words.index("||")]
