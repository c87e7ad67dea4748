"""Keeps the probes' results on disk. A file's lock lets callers in any process share them."""

import contextlib
import hashlib
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import msgspec
import trio

from creche.actors.adapter.interface import Adapter
from creche.actors.locks import open_private, wait_for_lock
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.program import ProgramAdapter, login_variables
from creche.hosts.agents.discovery.probe import probe_context
from creche.protocol.journal.parties import AgentInfo

FRESH_S = 60
_KEPT_S = 3600
_LOCK_SLACK_S = 1  # For the holder to end its late probes, and write.

_Found = tuple[AgentInfo, ...]


class _Entry(msgspec.Struct, frozen=True):  # The contents of one file of the cache.
    at: float
    timeout_s: float
    agents: _Found

    def is_reusable(self, since: float, timeout_s: float) -> bool:
        """Whether it is recent, and no probe ran out of time that would now be given more."""
        has_timed_out = any(agent.probe_status == "timeout" for agent in self.agents)
        if has_timed_out and timeout_s > self.timeout_s:
            return False
        return since <= self.at <= time.time()


def cache_key(adapters: Mapping[str, Adapter], context: ExecContext, settings: Settings) -> str:
    """A digest of what can change the probes' results, and of nothing that varies by session."""
    inputs: list[object] = [context.cwd, settings.agents]
    for name, adapter in adapters.items():
        there = probe_context(context, settings, name)
        inputs += [name, there.env.get("PATH"), login_variables(there.env)]
        if isinstance(adapter, ProgramAdapter):
            inputs.append(_stamp(adapter.locate(there) or ""))
            inputs += [_stamp(file) for file in adapter.credential_files(there)]
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()


async def cached(
    file: Path, probe: Callable[[float], Awaitable[_Found]], timeout_s: float, force: bool
) -> _Found:
    """Recent results from `file`, or new ones. `force` takes only those from after the call."""
    since = time.time() - (0 if force else FRESH_S)
    with contextlib.ExitStack() as stack:
        try:
            for folder in (file.parent.parent, file.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            opened = stack.enter_context(open_private(file))
            with trio.fail_after(timeout_s + _LOCK_SLACK_S):
                await wait_for_lock(opened)
        except OSError:
            return await probe(timeout_s)  # Discovery works without a home to write to.
        except trio.TooSlowError:
            return await probe(_LOCK_SLACK_S)
        entry = decoded(opened.read(), _Entry)
        if entry and entry.is_reusable(since, timeout_s):
            return entry.agents
        agents = await probe(timeout_s)
        with contextlib.suppress(OSError):
            opened.truncate(0)
            opened.write(msgspec.json.encode(_Entry(time.time(), timeout_s, agents)))
            _prune(file.parent)
        return agents


def _prune(folder: Path) -> None:
    for file in folder.iterdir():
        if file.stat().st_mtime < time.time() - _KEPT_S:
            file.unlink()


def _stamp(file: str | Path) -> tuple[int, int, int] | None:
    """A value that changes whenever the file does. None if it is missing."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
