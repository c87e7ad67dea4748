"""Runs one command to its end, in bounded memory."""

import contextlib
import errno
import os
from collections.abc import Callable

import trio

from creche.actors.system.spawner import Site
from creche.protocol.effects import ShellRequest
from creche.protocol.limits import KEPT_OUTPUT_BYTES
from creche.protocol.tasks import ShellResult


class Capture:
    """The beginning and the end of a stream."""

    def __init__(self, log: Callable[[bytes], None]) -> None:
        self._log = log
        self._kept = bytearray()
        self._dropped = 0

    async def drain(self, stream: trio.abc.ReceiveStream) -> None:
        async for data in stream:
            self._log(bytes(data))
            self._kept += data
            if (excess := len(self._kept) - KEPT_OUTPUT_BYTES) > 0:
                del self._kept[KEPT_OUTPUT_BYTES // 2 : KEPT_OUTPUT_BYTES // 2 + excess]
                self._dropped += excess

    @property
    def text(self) -> str:
        gap = (
            f"\n[{self._dropped:,} bytes are left out: see `creche logs`]\n"
            if self._dropped
            else ""
        )
        half = KEPT_OUTPUT_BYTES // 2
        return (self._kept[:half] + gap.encode() + self._kept[half:]).decode(errors="replace")


class Command:
    """What it has printed so far can be read after a timeout."""

    def __init__(self, request: ShellRequest, site: Site) -> None:
        self.stdout, self.stderr = Capture(site.log), Capture(site.log)
        self.left_running = 0
        self._request = request
        self._site = site

    async def run(self, on_start: Callable[[], None] = lambda: None) -> ShellResult:
        """A program that cannot be started exits as it would in a shell."""
        request, site = self._request, self._site
        cwd = os.path.join(site.cwd, request.cwd) if request.cwd else site.cwd
        try:
            async with site.spawner.spawn(
                request.argv, cwd, {**site.env, **request.env}
            ) as process:
                process.stdin.close()
                on_start()
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self.stdout.drain, process.stdout)
                    nursery.start_soon(self.stderr.drain, process.stderr)
                    ended = await process.wait()
                    # The pipes may be held open by a process that could not be ended.
                    nursery.cancel_scope.relative_deadline = 5
        except OSError as error:
            code = 127 if error.errno == errno.ENOENT else 126
            return ShellResult(code, "", f"{error.filename or request.argv[0]}: {error.strerror}\n")
        self.left_running = ended.left_running
        code = ended.code if ended.code >= 0 else 128 - ended.code
        return ShellResult(code, self.stdout.text, self.stderr.text)


async def run_within(request: ShellRequest, site: Site, seconds: float) -> str | None:
    """Run a command for its effect. Returns what went wrong, if anything did."""
    with contextlib.suppress(trio.TooSlowError), trio.fail_after(seconds):
        if (result := await Command(request, site).run()).ok:
            return None
        said = (result.stderr or result.stdout).strip()[-2000:]
        return f"exited with {result.exit_code}" + (said and f": {said}")
    return f"took more than {seconds:g} s"
