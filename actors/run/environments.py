"""The owner of each run's environment: the variables with which its programs are started.

An environment holds credentials, so it is never stored, and is kept here alone. If one of them
gets into a journal all the same, as in an input, the journal notes that it is a secret.

- **It comes from** whoever starts or forks the run. If that caller sends none, the run has none,
  unless the supervisor is set to `use_own_environment`.
- **A family has one.** It is kept under the root run, so a child run has whatever its root has.
- **It is renewed** by each MCP call of the run's session, and by a resume. Work that has begun
  keeps the one that it began with.
- **It is lost** when the supervisor stops, or the run goes to another. Until it is back, the
  run's process may be replayed, but no program is started for its effects.
- **It is restored** by the next caller that has one and asks the run to go on.
- **It is dropped** when the root run ends.

Others get it only as an `ExecContext`, to which the configuration has been added.
"""

import os
import sys
from collections.abc import Callable, Mapping

from creche.actors.system.contexts import ExecContext, ExecContexts
from creche.actors.system.secrets import Secrets
from creche.protocol.run.state import RunState
from creche.protocol.wire import Caller


class Environments:
    """The environments of the families that this supervisor serves."""

    def __init__(self, contexts: ExecContexts) -> None:
        # Each is told of a root run whose family lacked an environment, and now has one.
        self.listeners: list[Callable[[RunState], None]] = []
        self._contexts = contexts
        self._held: dict[str, ExecContext] = {}  # By root run.
        self._secrets: dict[str, Secrets] = {}  # Of those, once they are asked for.
        self._lacking: set[str] = set()  # The other root runs that are served here.

    @property
    def is_empty(self) -> bool:
        """Whether a restart would lose none."""
        return not self._held

    def has(self, root_id: str) -> bool:
        return root_id in self._held

    def find(self, root_id: str) -> ExecContext | None:
        """Where a family's programs run, or None if it has no environment."""
        return self._held.get(root_id)

    def context(self, run: RunState) -> ExecContext:
        """Where a run's programs run. With no environment, it has none of a caller's secrets."""
        context = self.find(run.root_id) or self._contexts.at(run.start.workspace, None)
        return context.with_secrets(run.secrets) if run.secrets else context

    def secrets(self, root_id: str) -> Secrets | None:
        """A family's secrets as they were when it got its environment. It is quick."""
        if root_id not in self._secrets and (context := self.find(root_id)):
            self._secrets[root_id] = context.secrets
        return self._secrets.get(root_id)

    def can_restore(self, root_id: str, caller: Caller) -> bool:
        """Whether the family lacks an environment, and `caller` would give it one."""
        return root_id in self._lacking and self._brought_by(caller) is not None

    def begin(self, root: RunState, caller: Caller) -> None:
        """Give a new family the environment of whoever starts it."""
        self._lacking.add(root.id)
        if (env := self._brought_by(caller)) is not None:
            self._hold(root, env)

    def recover(self, root: RunState) -> None:
        """Take up a family from the store. It has no environment, unless it may use ours."""
        self._lacking.add(root.id)
        self.restore(root, Caller())

    def restore(self, root: RunState, caller: Caller) -> None:
        """Give a family the caller's environment, if it has none."""
        if not self.has(root.id):
            self._renew(root, self._brought_by(caller))

    def note_resume(self, root: RunState, caller: Caller) -> None:
        """Renew it. But a person at a terminal does not replace what a session has brought."""
        if root.session_id and not caller.session_id:
            self.restore(root, caller)
        else:
            self._renew(root, self._brought_by(caller))

    def note_session_call(self, root: RunState, caller: Caller) -> None:
        """Renew it from the host's own. A shell that the host has started only restores it."""
        if caller.channel == "mcp":
            self._renew(root, caller.env)
        else:
            self.restore(root, caller)

    def drop(self, root_id: str) -> None:
        """Forget a family that has ended, or is no longer served here."""
        self._held.pop(root_id, None)
        self._secrets.pop(root_id, None)
        self._lacking.discard(root_id)

    def _brought_by(self, caller: Caller) -> Mapping[str, str] | None:
        if caller.env is None and self._contexts.settings.use_own_environment:
            return os.environ
        return caller.env

    def _renew(self, root: RunState, env: Mapping[str, str] | None) -> None:
        was_lacking = root.id in self._lacking
        if env is None or not (was_lacking or self.has(root.id)):
            return
        self._hold(root, env)
        if was_lacking:
            for listener in self.listeners:
                listener(root)

    def _hold(self, root: RunState, env: Mapping[str, str]) -> None:
        # Many runs hold much the same one, for as long as they wait.
        shared = {sys.intern(name): sys.intern(value) for name, value in env.items()}
        self._held[root.id] = self._contexts.at(root.start.workspace, shared)
        self._secrets.pop(root.id, None)
        self._lacking.discard(root.id)
