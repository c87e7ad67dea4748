"""The commands of a JavaScript project. Its own scripts come before a tool's usual command."""

import re
from typing import Literal, NamedTuple

from creche._init.project import Project, Proposal, Setting, Step

_MANIFEST = "package.json"


class Manager(NamedTuple):
    """A package manager's commands."""

    name: str
    files: str  # A project that has one of them has this manager's lock file.
    frozen: str
    lock: str
    unlocked: str  # The install of a project that commits no lock file.
    run_tool: str
    run_in_members: str  # It runs the script `{}` in each package of a workspace that has it.


_MANAGERS = (
    Manager(
        name="pnpm",
        files="pnpm-lock.yaml",
        frozen="pnpm install --frozen-lockfile",
        lock="pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
        unlocked="pnpm install --no-lockfile",
        run_tool="pnpm exec",
        run_in_members="pnpm --recursive run {}",
    ),
    Manager(
        name="npm",
        files="package-lock.json npm-shrinkwrap.json",
        frozen="npm ci",
        lock="npm install --package-lock-only --ignore-scripts",
        unlocked="npm install --no-package-lock",
        run_tool="npx --no --",
        run_in_members="npm run {} --workspaces --if-present",
    ),
    Manager(
        name="yarn",
        files="yarn.lock",
        frozen="yarn install --frozen-lockfile",
        lock="YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
        unlocked="yarn install",
        run_tool="yarn run",
        run_in_members="yarn workspaces run {}",
    ),
    Manager(
        name="bun",
        files="bun.lock bun.lockb",
        frozen="bun install --frozen-lockfile",
        lock="bun install --lockfile-only",
        unlocked="bun install --no-save",
        run_tool="bun run",
        run_in_members="bun run --workspaces --if-present {}",
    ),
)
LOCK_FILES = tuple(file for manager in _MANAGERS for file in manager.files.split())

Role = Literal["build", "test", "lint", "format", "types"]
# The usual names of the scripts for each role, in the order of running.
_SCRIPTS: dict[Role, str] = {
    "build": r"build",
    "test": r"test|test:unit",
    "lint": r"lint|lint[:-](check|fix)|(check|fix)[:-]lint",
    "format": r"(format|fmt|prettier)([:-](check|fix|write))?|(check|fix)[:-]format(ting)?",
    "types": r"type-?check|(check|lint|test)[:-]types|types([:-]check)?|tsc",
}
_EDITS = re.compile(r"--(write|fix|apply)\b|prettier .*-w\b|(dprint|deno) fmt(?!.*--check)")
_ONLY_LOOKS = re.compile(r"check|--list-different|prettier.* -[cl]\b|biome (format|ci)")
# These wait for edits when they have run, unless they are told that nobody is there.
_WATCHES = re.compile(r"\bvitest(?!.*\brun\b)(\s|$)|\b(react-scripts|craco) test\b")


class Script(NamedTuple):
    """One of a manifest's `scripts`, which has a role."""

    manifest: str
    role: Role
    setting: Setting
    name: str
    text: str
    command: str  # What runs it.


class Tool(NamedTuple):
    """A tool that has settings in the project, for a role that no script fills."""

    package: str
    files: str
    role: Role
    check: str
    fix: str | None = None


_TOOLS = (
    Tool("eslint", "eslint.config.* .eslintrc*", "lint", "eslint ."),
    Tool("@biomejs/biome", "biome.json*", "lint", "biome lint"),
    Tool("prettier", "*", "format", "prettier --check .", fix="prettier --write ."),
    Tool("@biomejs/biome", "biome.json*", "format", "biome format", fix="biome format --write"),
    Tool("typescript", "tsconfig.json", "types", "tsc --noEmit"),
)


def propose(project: Project) -> Proposal | None:
    if not project.find(_MANIFEST):
        return None
    manager = _manager_of(project)
    steps = [Step("setup", manager.unlocked)]
    if project.find(*manager.files.split()):
        steps = [Step("setup", manager.frozen), Step("lock", manager.lock)]
    packages = project.table(_MANIFEST, "devDependencies") | project.table(
        _MANIFEST, "dependencies"
    )
    tools = [t for t in _TOOLS if t.package in packages and project.find(*t.files.split())]
    scripts = [script for role in _SCRIPTS for script in _scripts_for(role, project, manager)]
    for role in _SCRIPTS:
        own = [script for script in scripts if script.role == role]
        steps += [_step_of(each, project, manager) for each in own if not _is_run(each, scripts)]
        if tool := next((tool for tool in tools if tool.role == role), None):
            steps += _steps_of(tool, manager, scripts)
    names = dict.fromkeys(tool.package.rpartition("/")[2] for tool in tools)
    return Proposal([manager.name, *names], steps)


def _manager_of(project: Project) -> Manager:
    named = str(project.value(_MANIFEST, "packageManager")).partition("@")[0]
    found = [manager for manager in _MANAGERS if manager.name == named]
    found += [manager for manager in _MANAGERS if project.find(*manager.files.split())]
    manager = found[0] if found else next(m for m in _MANAGERS if m.name == "npm")
    if manager.name == "yarn" and project.find(".yarnrc.yml"):  # That is Yarn 2 or later.
        return manager._replace(
            frozen="yarn install --immutable",
            run_in_members="yarn workspaces foreach --all --topological run {}",
        )
    return manager


def _scripts_for(role: Role, project: Project, manager: Manager) -> list[Script]:
    """The scripts that have a role: those at the top, or else those of a workspace's packages."""
    members = _members(project)
    if role == "build" and not members:  # Only a workspace's packages need each other's builds.
        return []
    scripts: dict[Setting, Script] = {}
    for manifest in (_MANIFEST, *members):
        run = f"{manager.name} run {{}}" if manifest == _MANIFEST else manager.run_in_members
        for name, text in sorted(project.table(manifest, "scripts").items()):
            if re.fullmatch(_SCRIPTS[role], name) and "no test specified" not in str(text):
                setting: Setting = "fix" if _edits(role, name, str(text)) else "check"
                script = Script(manifest, role, setting, name, str(text), run.format(name))
                scripts.setdefault(setting, script)
    return list(scripts.values())


def _edits(role: Role, name: str, text: str) -> bool:
    """Whether a script mends files. A formatter is taken to, unless it says that it only looks."""
    if role not in ("lint", "format"):
        return False
    if re.search("fix|write", name) or _EDITS.search(text):
        return True
    return role == "format" and not _ONLY_LOOKS.search(f"{name} {text}")


def _is_run(script: Script, scripts: list[Script]) -> bool:
    """Whether another script of the same setting runs this one, as `test` may run `lint`."""
    call = rf"\b(npm|pnpm|yarn|bun)( run)? {re.escape(script.name)}\s*(&&|$)"
    family, colon, _ = script.name.partition(":")
    if colon:
        call += rf"|\b{family}:[*/]"  # As in `run-s test:*` and `pnpm run /^test:/`.
    place = (script.manifest, script.setting)
    others = (each for each in scripts if each != script and (each.manifest, each.setting) == place)
    return any(re.search(call, other.text) for other in others)


def _step_of(script: Script, project: Project, manager: Manager) -> Step:
    """What runs a script. Tests that fail are tried after a build, since they may import that."""
    command = f"CI=true {script.command}" if _WATCHES.search(script.text) else script.command
    is_unbuilt = "build" in project.table(_MANIFEST, "scripts") and not _members(project)
    if script.role == "test" and is_unbuilt:
        return Step(script.setting, command, otherwise=f"{manager.name} run build && {command}")
    return Step(script.setting, command)


def _steps_of(tool: Tool, manager: Manager, scripts: list[Script]) -> list[Step]:
    """A tool's usual commands, for each setting in which no script does that job."""
    commands: dict[Setting, str | None] = {"fix": tool.fix, "check": tool.check}
    program = tool.check.removesuffix(" .").partition(" --")[0]
    for script in scripts:
        if script.role == tool.role or program in script.text:
            commands[script.setting] = None
    return [
        Step(setting, f"{manager.run_tool} {command}", is_guess=True, tool=program)
        for setting, command in commands.items()
        if command
    ]


def _members(project: Project) -> list[str]:
    """The manifests of a workspace's packages."""
    patterns = project.value(_MANIFEST, "workspaces") or []
    if isinstance(patterns, dict):
        patterns = patterns.get("packages", [])
    patterns = project.value("pnpm-workspace.yaml", "packages") or patterns
    folders = [str(pattern).removeprefix("./").rstrip("/") for pattern in patterns]
    return project.find(*(f"{folder}/{_MANIFEST}" for folder in folders))
