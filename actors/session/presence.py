"""What a supervisor knows of a session from its hooks and calls, and never stores."""

from collections.abc import Mapping

import trio
from msgspec.structs import replace

from creche.actors.kernel.mailbox import Promise
from creche.protocol.host.sessions import Session, Signal, Streak
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller


class Presence:
    """The state of one session that lasts only while this supervisor lives.

    Only these methods change it. Each makes its change between two checkpoints, so hooks, requests
    and the notifier can all call them without a mailbox.
    """

    def __init__(self) -> None:
        self._host: Host | None = None
        self._behaviour: HostBehaviour | None = None
        self._workspace: str | None = None
        self._env: Mapping[str, str] | None = None
        self._has_tool_hook_run = False
        self._streak = Streak()
        self._idle_waits = 0
        self._wake_hook: Promise[str | None] | None = None  # A hook that waits to start a turn.
        self._missed_wake: str | None = None
        self._revision = 0
        self._start_lock = trio.Lock()

    # Who and where it is.

    @property
    def env(self) -> Mapping[str, str] | None:
        """Its host's environment, if a hook on this machine has brought it."""
        return self._env

    def learn_from_hook(self, signal: Signal) -> None:
        """Take in what a hook says of the host, and of its folder and environment."""
        self._host = signal.host
        self._behaviour = signal.behaviour
        if signal.moment == "tool":
            self._has_tool_hook_run = True
        elif self._has_tool_hook_run:
            return  # The hook before a tool knows these best.
        self._workspace = signal.workspace
        self._env = signal.env or self._env

    def learn_from_caller(self, caller: Caller) -> None:
        """Take a caller's word for its host, unless that is known already."""
        if caller.host and not self._host:
            self._host = caller.host
            self._behaviour = caller.behaviour

    def complete_caller(self, caller: Caller) -> Caller:
        """`caller`, with what the hooks have said, if it names no workspace of its own."""
        if caller.workspace or not self._has_tool_hook_run:
            return caller
        return Caller(
            channel=caller.channel,
            session_id=caller.session_id,
            workspace=self._workspace,
            env=None if self._env is None else dict(self._env),
            host=self._host,
            behaviour=self._behaviour,
        )

    def complete_session(self, stored: Session) -> Session:
        """The stored session, with its host as it was last seen."""
        if not (self._host and self._behaviour):
            return stored
        return replace(
            stored,
            host=self._host.name,
            behaviour=self._behaviour,
            capabilities=self._host.capabilities,
        )

    # How long it has gone without progress.

    @property
    def streak(self) -> Streak:
        """The blocks that its stops have had in a row."""
        return self._streak

    def record_stop(self, streak: Streak) -> None:
        """Keep the streak that the decision at a stop has left."""
        self._streak = streak

    @property
    def idle_waits(self) -> int:
        """How many calls of `run_next` in a row have brought no work."""
        return self._idle_waits

    def count_wait(self) -> None:
        self._idle_waits += 1

    def reset_waits(self) -> None:
        self._idle_waits = 0

    # Starting a turn when it is idle.

    async def wait_for_wake(self, timeout_s: float) -> str | None:
        """The reason to start a turn, or None if the wait is dismissed or times out.

        Only one hook waits, so this dismisses any earlier one.
        """
        self.dismiss_wake_hook()
        reason = self._missed_wake
        self._missed_wake = None
        if reason:
            return reason
        hook = self._wake_hook = Promise[str | None]()
        try:
            with trio.move_on_after(timeout_s):
                return await hook.wait()
            return None
        finally:
            if self._wake_hook is hook:
                self._wake_hook = None

    def wake(self, reason: str | None) -> bool:
        """Give `reason` to the hook that waits, and say whether one took it.

        Otherwise it is kept for the next hook. None stands for news that must start no turn, and
        replaces a reason that was kept.
        """
        if not (reason and self._wake_hook):
            self._missed_wake = reason
            return False
        self._wake_hook.keep(reason)
        self._wake_hook = None
        return True

    def dismiss_wake_hook(self) -> None:
        """Let the hook that waits end, without a turn."""
        if self._wake_hook:
            self._wake_hook.keep(None)
            self._wake_hook = None

    def forget_missed_wake(self) -> None:
        """Drop the reason that was kept, since the session has had a turn anyway."""
        self._missed_wake = None

    # Keeping concurrent requests apart.

    @property
    def start_lock(self) -> trio.Lock:
        """Held while the session takes a run, since it may have only one."""
        return self._start_lock

    @property
    def revision(self) -> int:
        """How often this supervisor has changed the stored session."""
        return self._revision

    def count_revision(self) -> None:
        self._revision += 1
