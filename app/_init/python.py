"""The commands of a Python project: with uv, Poetry or pip."""

import re
import shlex
from collections.abc import Iterable
from typing import Literal, NamedTuple

from creche._init.project import HOOKS_CONFIG, Project, Proposal, Step
from creche._init.python_tools import steps_of

LOCK_FILES = ("uv.lock", "poetry.lock")
_PYPROJECT = "pyproject.toml"
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt")
_FOR_DEVELOPERS = re.compile(r"dev(elop(ment)?)?|test(s|ing)?|lint(ing)?|typ(es|ing)")


class Tool(NamedTuple):
    """A tool that a project uses if it depends on it, or has settings for it."""

    name: str
    files: str  # Those that hold only its settings.


_TOOLS = (
    Tool("pytest", "pytest.ini pytest.toml conftest.py */conftest.py"),
    Tool("ruff", "ruff.toml .ruff.toml"),
    Tool("flake8", ".flake8"),
    Tool("isort", ".isort.cfg"),
    Tool("black", ""),
    Tool("mypy", "mypy.ini .mypy.ini"),
    Tool("pyright", "pyrightconfig.json"),
    Tool("basedpyright", ""),
    Tool("ty", "ty.toml"),
)


class Group(NamedTuple):
    """Some of a project's dependencies, which are installed together."""

    kind: Literal["main", "group", "extra", "file"]
    name: str
    packages: set[str]


def propose(project: Project) -> Proposal | None:
    groups = _groups(project)
    if not groups:
        return None
    tools = [tool for tool in _TOOLS if _is_used(tool, project, groups)]
    names = [tool.name for tool in tools]
    needed = [*names, "pre-commit"] if project.find(HOOKS_CONFIG) else names
    wanted = _to_install(groups, needed)
    if project.find("uv.lock") or _is_only_for("uv", project):
        manager, run, steps = "uv", "uv run --no-sync ", _uv(project, wanted)
    elif project.find("poetry.lock") or _is_only_for("poetry", project):
        manager, run, steps = "Poetry", "poetry run ", _poetry(project, wanted)
    else:
        manager, run, steps = "pip", ".venv/bin/python -m ", _pip(project, wanted, needed)
    if manager != "pip" and (ruff := _ruff_of_hooks(project)) and not _holding("ruff", groups):
        install = "uv pip install --python .venv" if manager == "uv" else f"{run}pip install"
        steps.append(Step("setup", f"{install} {ruff}"))
    # The tests come first, so that they also run on code that another gate refuses.
    if tests := _tests(project, names):
        # Tests may start the project's own programs.
        in_venv = ". .venv/bin/activate && " if manager == "pip" else run
        steps.append(Step("check", in_venv + tests))
    for tool in tools:
        for step in steps_of(tool.name, _settings_of(tool, project), project, names):
            otherwise = step.otherwise and run + step.otherwise
            steps.append(step._replace(command=run + step.command, otherwise=otherwise))
    return Proposal([manager, *names], steps)


def _is_only_for(manager: str, project: Project) -> bool:
    """Whether a project has a manager's settings, and no lock file of another."""
    return bool(project.table(_PYPROJECT, "tool", manager)) and not project.find(*LOCK_FILES)


def _uv(project: Project, wanted: list[Group]) -> list[Step]:
    settings = project.table(_PYPROJECT, "tool", "uv")
    by_default = settings.get("default-groups", ["dev"])
    options = ["--all-packages"] if "workspace" in settings else []
    options += _extras(project, wanted, "uv", "--extra")
    for kind, name, _ in wanted:
        if kind == "group" and by_default != "all" and name not in by_default:
            options += ["--group", name]
    if not project.find("uv.lock"):
        return [Step("setup", shlex.join(["uv", "sync", *options]))]
    return [
        Step("setup", shlex.join(["uv", "sync", "--frozen", *options])),
        Step("lock", "uv lock"),
    ]


def _poetry(project: Project, wanted: list[Group]) -> list[Step]:
    install = ["poetry", "install", *_extras(project, wanted, "poetry", "--extras")]
    for kind, name, _ in wanted:
        settings = project.table(_PYPROJECT, "tool", "poetry", "group", name)
        if kind == "group" and settings.get("optional"):
            install += ["--with", name]
    steps = [Step("setup", shlex.join(install))]
    if project.text("poetry.lock").partition("Poetry ")[2].startswith("1."):
        # Without the option Poetry 1 upgrades every package, and Poetry 2 refuses it.
        steps.append(Step("lock", "poetry lock --no-update", otherwise="poetry lock"))
    elif project.find("poetry.lock"):
        steps.append(Step("lock", "poetry lock"))
    return steps


def _extras(project: Project, wanted: list[Group], manager: str, option: str) -> list[str]:
    """A manager's options for the extras. If CI installs them all, some tests need them."""
    if project.runs(rf"{manager} (sync|install) .*--all-extras"):
        return ["--all-extras"]
    return [word for group in wanted if group.kind == "extra" for word in (option, group.name)]


def _pip(project: Project, wanted: list[Group], tools: list[str]) -> list[Step]:
    """It gets a virtualenv of its own, since a system's Python refuses to install."""
    commands = ["python3 -m venv .venv"]
    if ".venv" not in project.text(".gitignore"):
        commands.append("echo '*' > .venv/.gitignore")
    if any(group.kind == "group" for group in wanted):
        commands.append(".venv/bin/pip install 'pip>=25.1'")  # The first that has `--group`.
    install = [".venv/bin/pip", "install"]
    if project.table(_PYPROJECT, "project") or project.find("setup.py"):
        extras = ",".join(group.name for group in wanted if group.kind == "extra")
        install += ["-e", f".[{extras}]" if extras else "."]
    for kind, name, _ in wanted:
        if kind in ("group", "file"):
            install += ["--group" if kind == "group" else "-r", name]
    install += [_as_pinned(tool, project) for tool in tools if not _holding(tool, wanted)]
    return [Step("setup", command) for command in (*commands, shlex.join(install))]


def _as_pinned(tool: str, project: Project) -> str:
    """A requirement, with any version that the project's hooks, scripts or CI ask for."""
    if tool == "ruff" and (ruff := _ruff_of_hooks(project)):
        return ruff
    pinned = project.search(rf"(?<![\w-]){tool}==[\d.]+")
    return pinned[0] if pinned else tool


def _ruff_of_hooks(project: Project) -> str | None:
    """The requirement for pre-commit's Ruff, unless the hooks narrow down what it looks at."""
    config = project.table(HOOKS_CONFIG)
    for repo in config.get("repos") or []:
        version = re.fullmatch(r"v?(\d+(\.\d+)+)", str(repo.get("rev")))
        if version and "ruff-pre-commit" in repo.get("repo", ""):
            tables = [config, *repo.get("hooks", [])]
            is_narrowed = any({"exclude", "files"} & table.keys() for table in tables)
            return None if is_narrowed else f"ruff=={version[1]}"
    return None


def _tests(project: Project, tools: list[str]) -> str | None:
    """The command that runs the tests, if there are any."""
    if "pytest" in tools:
        # Only with `-m` can it import a project that is not installed.
        return "pytest -q" if _is_package(project) else "python -m pytest -q"
    if project.find("manage.py"):
        return "python manage.py test"
    for folder in ("tests", "test"):
        if project.find(f"{folder}/test*.py") and not project.find(f"{folder}/__init__.py"):
            return f"python -m unittest discover -s {folder}"
    return "python -m unittest" if project.find("test*.py", "*/test*.py") else None


def _is_package(project: Project) -> bool:
    return bool(project.table(_PYPROJECT, "build-system") or project.find("setup.py"))


def _is_used(tool: Tool, project: Project, groups: list[Group]) -> bool:
    if tool.name == "black" and project.runs("ruff[ -]format"):
        return False  # Something else may depend on it, and two formatters undo each other.
    if _holding(tool.name, groups) or (tool.name == "ruff" and _ruff_of_hooks(project)):
        return True
    if tool.name == "pytest":
        return bool(_settings_of(tool, project)) or _has_plain_tests(project)
    is_left_to_hooks = tool.name in project.text(HOOKS_CONFIG)  # They install their own copy.
    return bool(_settings_of(tool, project)) and not is_left_to_hooks


def _has_plain_tests(project: Project) -> bool:
    """Whether its first tests are such as unittest would pass over."""
    files = project.find("test_*.py", "*/test_*.py", "*_test.py")[:10]
    return any(re.search(r"(?m)^(def test|import pytest)", project.read(file)) for file in files)


def _settings_of(tool: Tool, project: Project) -> str:
    """The text of a tool's own files, and of its sections in those that tools share."""
    texts = [f"# {path}\n{project.read(path)}" for path in project.find(*tool.files.split())]
    for path in (_PYPROJECT, "setup.cfg", "tox.ini"):
        texts += re.findall(
            rf"(?m)^\[(?:tool[.:])?{tool.name}\b.*(?:\n(?!\[).*)*", project.text(path)
        )
    return "\n".join(texts)


def _to_install(groups: list[Group], tools: list[str]) -> list[Group]:
    """The groups that are named for development, and one for each tool that those lack."""
    wanted = [group for group in groups if _is_usual(group)]
    for tool in tools:
        if not _holding(tool, wanted):
            wanted += _holding(tool, groups)[:1]
    return wanted


def _is_usual(group: Group) -> bool:
    name = re.sub(r"[-_/]?requirements[-_/]?|\.txt$", "", group.name)
    return not name or bool(_FOR_DEVELOPERS.fullmatch(name))


def _holding(package: str, groups: list[Group]) -> list[Group]:
    return [group for group in groups if package in group.packages]


def _groups(project: Project) -> list[Group]:
    """All its dependencies. There is no group at all unless it is a Python project."""
    standard = project.table(_PYPROJECT, "project")
    poetry = project.table(_PYPROJECT, "tool", "poetry")
    uv = project.table(_PYPROJECT, "tool", "uv")
    groups = []
    if standard or poetry or uv or project.find("setup.py"):
        main = [*standard.get("dependencies", []), *poetry.get("dependencies", {})]
        main += [*uv.get("dev-dependencies", []), *poetry.get("dev-dependencies", {})]
        groups.append(Group("main", "", _names(main)))
    for name, listed in project.table(_PYPROJECT, "dependency-groups").items():
        groups.append(Group("group", name, _names(listed)))
    for name, table in poetry.get("group", {}).items():
        groups.append(Group("group", name, _names(table.get("dependencies", {}))))
    for name, listed in (
        standard.get("optional-dependencies", {}) | poetry.get("extras", {})
    ).items():
        groups.append(Group("extra", name, _names(listed)))
    for path in project.find(*_REQUIREMENTS):
        if "/" not in path.removeprefix("requirements/"):
            groups.append(Group("file", path, _names(project.read(path).splitlines())))
    return groups + _extras_of_setuptools(project)


def _extras_of_setuptools(project: Project) -> list[Group]:
    """Those for development. `setup.py` is a program, so what they hold is not known."""
    text = project.text("setup.cfg") + project.text("setup.py")
    keys = re.findall(r"""(?m)(?:^|["'])(\w+)["']? *[:=]""", text.partition("extras_require")[2])
    return [Group("extra", key, set()) for key in keys if _FOR_DEVELOPERS.fullmatch(key)]


def _names(requirements: Iterable[object]) -> set[str]:
    found = (re.match(r"\w[\w.-]*", line) for line in requirements if isinstance(line, str))
    names = {match[0].lower().replace("_", "-") for match in found if match}
    if any(name.startswith("pytest-") for name in names):  # A plugin brings it.
        names.add("pytest")
    return names
