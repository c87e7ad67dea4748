"""Runs one command to its end, in bounded memory."""

import errno
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ProgramExchange, talk
from creche.actors.system.sandbox import launching
from creche.actors.system.secrets import Secrets
from creche.protocol.base.causes import cause_in
from creche.protocol.base.errors import PassingFailure
from creche.protocol.base.limits import KEPT_OUTPUT_BYTES
from creche.protocol.base.text import end_of_output
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

Execute = Callable[[ShellRequest, ExecContext], Awaitable[ShellResult]]  # It may raise TaskTimeout.
_ENDING_CHARS = 2000
_CAUSE_CHARS = 2500
_MARGIN_CHARS = 2**14  # More than twice the longest secret.


class Capture:
    """The beginning and the end of a stream. The gap between them cuts no secret in two."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - KEPT_OUTPUT_BYTES) > 0:
            del self._kept[KEPT_OUTPUT_BYTES // 2 : KEPT_OUTPUT_BYTES // 2 + excess]
            self._dropped += excess

    @property
    def text(self) -> str:
        if not self._dropped:
            return self._kept.decode(errors="replace")
        half = KEPT_OUTPUT_BYTES // 2
        head = self._kept[:half].decode(errors="replace")
        head = head[: self._secrets.settled(head)]
        tail = self._kept[half:].decode(errors="replace")
        tail = tail[self._secrets.settled(tail[:_MARGIN_CHARS]) :]
        trimmed = max(0, len(self._kept) - len((head + tail).encode()))
        gap = f"[{self._dropped + trimmed:,} bytes are left out: see `creche logs`]"
        return f"{head}\n{gap}\n{tail}"


class Command(ProgramExchange):
    """One run of a shell request, in its context's sandbox.

    What it has printed so far can be read after a timeout.
    """

    def __init__(self, request: ShellRequest, context: ExecContext) -> None:
        super().__init__()
        self.stdout = Capture(context.secrets)
        self.stderr = Capture(context.secrets)
        self._launch = Launch(request.argv, request.env, sandbox=context.sandbox)
        self._context = context
        if request.cwd:
            self._context = replace(context, cwd=os.path.join(context.cwd, request.cwd))

    @property
    def left_running(self) -> int:
        if self._is_sandboxed:  # Bubblewrap's own last process may be among them.
            return max(0, self.exit.left_running - 1)
        return self.exit.left_running

    @property
    def _is_sandboxed(self) -> bool:
        return bool(self._context.sandbox and self._context.sandbox.is_enforced)

    def last_words(self, result: ShellResult | None) -> str:
        """Why it has failed, as far as its output says, or with no `result`, how far it got."""
        streams = (result.stdout, result.stderr) if result else (self.stdout.text, self.stderr.text)
        # Before the cut, which could leave half of a secret.
        stdout, stderr = map(self._context.secrets.hide, streams)
        if result:
            return cause_in([stdout, stderr], _CAUSE_CHARS)
        return end_of_output(stdout, stderr, _ENDING_CHARS)

    def hear(self, stdout: bytes) -> None:
        self.stdout.add(stdout)

    def hear_stderr(self, stderr: bytes) -> None:
        self.stderr.add(stderr)

    async def run(self, on_start: Callable[[], None] = lambda: None) -> ShellResult:
        """Run it. One that cannot start exits as in a shell, but an OwnFailure is raised."""
        try:
            await talk(self._context, self._launch, self, on_start)
        except OSError as error:
            code = 127 if error.errno == errno.ENOENT else 126
            program = error.filename or self._launch.argv[0]
            return ShellResult(code, "", f"{program}: {error.strerror}\n")
        code = self.exit.code if self.exit.code >= 0 else 128 - self.exit.code
        result = ShellResult(code, self.stdout.text, self.stderr.text)
        if self._is_sandboxed and launching.has_failed_to_start(result):
            raise PassingFailure(f"the sandbox did not start ({result.stderr.strip()})")
        return result


async def run_within(request: ShellRequest, context: ExecContext, seconds: float) -> str | None:
    """Run a command for its effect. Returns what went wrong, if anything did."""
    command = Command(request, context)
    result = None
    with trio.move_on_after(seconds):
        result = await command.run()
    if result and result.ok:
        return None
    problem = f"exited with {result.exit_code}" if result else f"took more than {seconds:g} s"
    output = command.last_words(result)
    if context.sandbox and (explanation := context.sandbox.explain(output)):
        output = f"{output}\n{explanation}"
    return f"{problem}: {output}" if output else problem
