"""The policy that all of a run's sandboxed commands begin from."""

import os
import re

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox import caches, probe
from creche.actors.system.sandbox.policy import Sandbox
from creche.protocol.journal.sandbox_settings import SandboxSettings

_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")


async def for_reading(
    context: ExecContext, settings: SandboxSettings | None, home: Home
) -> Sandbox:
    """One in which nothing is writable. `context` is the run's own, which no task has altered."""
    program = await probe.find(context)  # Agents' own sandboxes need to know, with ours off too.
    sandbox = Sandbox(program if settings else None, network=bool(settings and settings.network))
    # Any of these may lie in a writable folder, as Poetry's virtualenvs do in ~/.cache.
    persons = [context.workspace, *map(context.env.get, _ENVIRONMENTS)]
    return sandbox.guarding(home.path, *filter(None, persons))


async def for_writing(
    context: ExecContext, settings: SandboxSettings | None, home: Home
) -> Sandbox:
    """One that leaves the caches writable, and what the project's settings name."""
    guarded = await for_reading(context, settings, home)
    sandbox = guarded.allowing(*caches.folders(context.env)).guarding(*guarded.read_only)
    named = [_expanded(path, context) for path in settings.writable] if settings else []
    return sandbox.allowing(*caches.made(list(filter(os.path.isabs, named))))


def _expanded(path: str, context: ExecContext) -> str:
    """A path with the run's own home for its `~`, since the supervisor may have another."""
    return re.sub(r"^~(?=/|$)", lambda _: context.env.get("HOME", "~"), path)
