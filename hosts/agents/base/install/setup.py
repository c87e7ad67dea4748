"""What the installer and the doctor need to know of one host."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.host.dialect import Dialect, Env, Json
from creche.hosts.agents.base.install.additions import MARK, Addition, OwnFile, StatusLine
from creche.hosts.agents.base.install.draft import read_setting
from creche.hosts.agents.base.install.launcher import HOLD_TIMEOUT_S, Launcher
from creche.hosts.agents.base.install.switches import SetupFault, Switch, switched_off
from creche.protocol.host.sessions import Moment

Scope = Literal["user", "project"]

# Allowed without asking. The others load a process, which runs outside the host's sandbox, or have
# the session take work that anyone has queued.
HARMLESS_TOOLS = (
    "process_context",
    "run_cancel",
    "run_next",
    "run_pause",
    "run_status",
    "task_cancel",
    "task_claim",
    "task_list",
    "task_post",
)
NEEDED_TOOLS = ("run_start", "run_next", "task_post")  # No run can do without them.
# For the hosts that give an MCP server only the variables that its settings name.
SERVER_VARIABLES = (
    "CRECHE_URL",
    "CRECHE_TOKEN",
    "CRECHE_CA_FILE",
    "CRECHE_STORE",
    "CRECHE_DISPATCHED",
)


@dataclass(frozen=True)
class Target:
    """Whose settings to change: the user's, or one project's."""

    scope: Scope
    env: Env
    project: Path

    @property
    def root(self) -> Path:
        """The folder that holds the hosts' own folders: the person's home, or the project."""
        if self.scope == "project":
            return self.project
        return Path(self.env.get("HOME") or Path.home())

    @property
    def user(self) -> "Target":
        return replace(self, scope="user")

    @property
    def in_project(self) -> "Target":
        return replace(self, scope="project")

    @property
    def repository(self) -> Path:
        """The top of the git checkout that the project is in, or else the project."""
        tops = (top for top in (self.project, *self.project.parents) if (top / ".git").exists())
        return next(tops, self.project)

    def folder(self, name: str, moved_by: str) -> Path:
        """A host's folder, which a variable can move in the user's scope."""
        moved = self.env.get(moved_by) if self.scope == "user" else None
        return Path(moved).absolute() if moved else self.root / name


class Setup:
    """The base of each agent's part in `creche install`, `doctor` and `demo`."""

    dialect: ClassVar[Dialect]
    program: ClassVar[str]
    tested_version: ClassVar[str | None] = None
    merges_equal_hooks: ClassVar[bool] = False  # It runs a hook once that two files have.
    switches: ClassVar[tuple[Switch, ...]] = ()

    @property
    def name(self) -> str:
        return self.dialect.host.name

    def hook_files(self, target: Target) -> list[Path]:
        """The files that the host reads hooks from, beginning with the one that we write to."""
        raise NotImplementedError

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        """All that `creche install` adds to the host's files, but for the status line."""
        raise NotImplementedError

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine | None:
        """Creche's status line, for a host that can show a command's output there."""
        return None

    def approvals(self, target: Target) -> list[str]:
        """What remains for the person to allow."""
        raise NotImplementedError

    def settings_files(self, target: Target) -> list[Path]:
        """The files that may hold `switches` for a session in the project, highest rank first."""
        return []

    def settings(self, target: Target) -> dict[str, Json]:
        """What each of `settings_files` holds, by its path."""
        return {str(file): read_setting(file) for file in self.settings_files(target)}

    def switched_off(self, target: Target) -> list[SetupFault]:
        """A fault for each of `switches` that a settings file has set against Creche."""
        return list(switched_off(self.switches, self.settings(target)))

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        """Any other reason why the host would not run what is installed at `target`."""
        return []

    async def demo_command(
        self, launcher: Launcher, prompt: str, context: ExecContext
    ) -> list[str]:
        """Optional: a command that runs `prompt` in the host, with Creche added by flags alone."""
        raise NotImplementedError

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        """The entry in the host's settings that runs our hook at `moment`."""
        return {
            "type": "command",
            "command": launcher.hook(self.name, moment),
            "timeout": timeout_s(moment),
        }

    def groups(self, launcher: Launcher) -> dict[str, Json]:
        """A group of handlers for each event. Of the calls to tools, it selects those to ours."""
        matcher = f"^{self.dialect.default_behaviour.tool_prefix}.*"
        groups: dict[str, Json] = {}
        for moment, event in self.dialect.events.items():
            group = groups.setdefault(event, {})
            if moment == "tool":
                group["matcher"] = matcher
            group.setdefault("hooks", []).append(self.handler(moment, launcher))
        return groups


def timeout_s(moment: Moment) -> int:
    if moment in ("stop", "wake"):
        return HOLD_TIMEOUT_S
    if moment in ("session-end", "interrupt"):
        return 3  # One host allows no more.
    return 60


def skill(skills: Path) -> OwnFile:
    """The skill that teaches a host's model to use Creche, in the folder `skills`."""
    text = Path(__file__).with_name("skill.md").read_text("utf-8")
    return OwnFile(skills / "creche" / "SKILL.md", text, MARK)
