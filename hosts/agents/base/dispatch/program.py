"""What every adapter for a program on this machine has in common."""

import errno
import os
import re
import shutil
import time
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec
import trio

from creche.actors.adapter.interface import Adapter, AgentError
from creche.actors.settings import AgentSettings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ProgramExchange, ask, talk
from creche.hosts.agents.base.dispatch.facts import AgentEvent, transcribe
from creche.hosts.agents.base.dispatch.failures import (
    Fault,
    describe,
    is_account_wide,
    login_remedy,
)
from creche.hosts.agents.base.dispatch.files import contents
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.base.dispatch.resets import reset_in
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.protocol.journal.events import Thread
from creche.protocol.journal.parties import AgentInfo
from creche.protocol.journal.tasks import Access
from creche.protocol.present.transcript import Entry

MAX_ARGUMENT_BYTES = 100_000  # Linux refuses one of 128 KiB.
_MODELS_MARGIN_S = 0.5
_CANNOT_RUN = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.ELOOP)
_LOGIN = re.compile(
    r"HOME$|KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|PROVIDER|PROFILE|CONFIG_DIR|BASE_URL|ENDPOINT"
    r"|_USE_|OFFLINE|GOOGLE_CLOUD|GH_HOST",
    re.IGNORECASE,
)
_PER_SESSION = re.compile(r"^CRECHE_|^ADAPTER_|MESSAGING|SESSION_(ID|KEY)|_SOCK|XAUTHORITY")


class _Package(msgspec.Struct, frozen=True):  # A package.json.
    name: str
    version: str


class ProgramAdapter(Adapter):
    """The base of an adapter whose agent is a program on this machine."""

    command: Sequence[str]
    capabilities: tuple[str, ...] = ("file-edit", "bash")
    npm_package: str | None = None  # Its version is read from that, which is quicker than asking.
    event_type: type[AgentEvent] | None = None  # Of each line that it prints, if those are JSON.
    how_to_install = "Install it"
    how_to_log_in = "Log in to it"

    def __init__(self, settings: AgentSettings) -> None:
        if settings.command:
            self.command = [os.path.expanduser(settings.command[0]), *settings.command[1:]]
        self.display_name = settings.display_name or self.display_name
        self.capabilities = tuple(settings.capabilities) or self.capabilities

    @abstractmethod
    async def is_authenticated(self, context: ExecContext) -> bool:
        """Whether a login is present. It calls no model, so the login may not be valid."""

    async def version(self, context: ExecContext) -> str | None:
        program = Path(self.locate(context) or "").resolve()
        for folder in program.parents[:3]:
            package = decoded(contents(folder / "package.json"), _Package)
            if package and package.name == self.npm_package:
                return package.version
        output = await ask(context, [*self.command, "--version"])
        if output.exit.code:
            raise self.error(Fault("crashed", f"`--version` exited with code {output.exit.code}"))
        found = re.search(r"\d+(\.\d+)+(-[\w.]*\w)?", output.text)
        return found[0] if found else None

    async def models(self, context: ExecContext) -> Sequence[str]:
        return ()

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        """The files whose change makes a cached probe stale."""
        return ()

    def account(self, context: ExecContext) -> object:
        """The agent's login, which is the same for its jobs from any session."""
        credentials = (contents(file) for file in self.credential_files(context))
        return login_variables(context.env), [data for data in credentials if data]

    def capabilities_at(self, access: Access, context: ExecContext) -> tuple[str, ...]:
        withheld = set()
        if access == "read":
            withheld.add("file-edit")
        if not self.has_shell(access, context):
            withheld.add("bash")
        return tuple(name for name in self.capabilities if name not in withheld)

    def has_shell(self, access: Access, context: ExecContext) -> bool:
        """Whether `access` leaves it its `bash` capability."""
        return True

    async def remembers(self, thread: Thread, text: str, context: ExecContext) -> bool:
        file = self.session_file(context)
        if file is None:
            return False
        return await trio.to_thread.run_sync(file.has_prompt, thread.conversation_id, text)

    def session_file(self, context: ExecContext) -> SessionFile | None:
        """Where the agent records a conversation, if that tells which prompts it has kept."""
        return None

    @property
    def prints_events(self) -> bool:
        return self.event_type is not None

    def transcribe(self, line: bytes) -> Sequence[Entry] | None:
        return transcribe(line, self.event_type) if self.event_type else None

    def locate(self, context: ExecContext) -> str | None:
        """The path of the agent's program, if it is installed."""
        program = self.command[0]
        if os.sep in program:
            program = os.path.join(context.cwd, program)
        return shutil.which(program, path=context.env.get("PATH", os.defpath))

    async def probe(self, context: ExecContext) -> AgentInfo:
        usual = self.capabilities_at("edit", context)  # What a task gets unless it says otherwise.
        info = AgentInfo(name=self.name, display_name=self.display_name, capabilities=usual)
        if not self.locate(context):
            remedy = self._install_remedy()
            return msgspec.structs.replace(info, probe_status="not_installed", remedy=remedy)
        version = await self.version(context)
        authenticated = await self.is_authenticated(context)
        models: Sequence[str] = ()
        # The list is slow to get and only informs, so it must not make the whole probe late.
        with trio.move_on_at(trio.current_effective_deadline() - _MODELS_MARGIN_S):
            models = await self.models(context) if authenticated else ()
        return msgspec.structs.replace(
            info,
            installed=True,
            authenticated=authenticated,
            version=version,
            models=tuple(models),
            remedy=None if authenticated else login_remedy(self.name, self.how_to_log_in),
        )

    def error(self, fault: Fault, context: ExecContext | None = None) -> AgentError:
        """The error for a fault, with its remedy. `context` has the agent's time zone."""
        how_to_log_in = login_remedy(self.name, self.how_to_log_in)
        message = describe(fault, self.display_name, how_to_log_in, self._install_remedy())
        if fault.cause != "rate_limited":
            return AgentError(fault.cause, message)
        tz = context.env.get("TZ") if context else None
        resets_at = fault.resets_at or reset_in(fault.detail, time.time(), tz)
        return AgentError(fault.cause, message, resets_at, is_account_wide(fault))

    def unsupported(self, detail: str) -> AgentError:
        return self.error(Fault("unsupported", detail))

    def require_known(self, option: str, value: str | None, known: Collection[str]) -> None:
        """Fail the job as `unsupported` if it sets `option` to a value that the agent lacks."""
        if value is not None and value not in known:
            raise self.unsupported(f"it has no {option} `{value}`, only {', '.join(known)}")

    async def talk(self, context: ExecContext, launch: Launch, exchange: ProgramExchange) -> None:
        """Run the agent to its end. Raises AgentError if it cannot be started."""
        try:
            await talk(context, launch, exchange)
        except OSError as error:
            problem = f"Cannot start {self.display_name}: {error.strerror} ({error.filename})."
            if not os.path.isdir(context.cwd):
                raise AgentError("crashed", f"{problem} Check the task's `cwd`.") from None
            if error.errno not in _CANNOT_RUN:
                raise AgentError("crashed", f"{problem} Check that it runs by hand.") from None
            if error.errno == errno.ENOENT and self.locate(context):
                problem += " Its interpreter is missing."
            raise AgentError("not_installed", f"{problem} {self._install_remedy()}") from None

    async def follow(self, context: ExecContext, launch: Launch, reader: Reader) -> None:
        """Run the agent under `reader`, and raise the fault that it finds."""
        if reader.job.thread and reader.session_file:
            reader.tally.catch_up(await trio.to_thread.run_sync(reader.history))
        reader.on_news = lambda: context.log(b"")  # The report is read after each output.
        try:
            await self.talk(context, launch, reader)
        finally:
            reader.close()
        if fault := reader.verdict():
            raise self.error(fault, context)

    def _install_remedy(self) -> str:
        return (
            f"{self.how_to_install}, or give its path as `command` under "
            f"[agents.{self.name}] in config.toml."
        )


def login_variables(env: Mapping[str, str]) -> list[tuple[str, str]]:
    """The variables that may decide which account an agent uses, less any of one session."""
    return sorted(
        (name, value)
        for name, value in env.items()
        if _LOGIN.search(name) and not _PER_SESSION.search(name)
    )


def flags_of(options: Mapping[str, object]) -> list[str]:
    """`--name=value` for each option that is set."""
    return [f"--{name}={value}" for name, value in options.items() if value]
