"""How to run Python's linters, formatters and type checkers.

Each gets the arguments that the project's Makefile, tox or CI gives it, such as its folders.
"""

import re
import shlex
from collections.abc import Sequence

from creche._init.project import Project, Step

# What may stand before a command on its line.
_LEAD = r"(?m)^[ \t@-]*(?:run:|commands *=)? *(?:(?:uv|poetry) run (?:--\S+ )*|python3? -m )?"
_PLAIN_ARGUMENTS = r"[\w./-][\w ./=,-]*$"  # With no variable, quote or second command.
_MODES = {"--check", "--check-only", "--diff", "--fix", "--no-fix", "--exit-zero"}


def steps_of(tool: str, settings: str, project: Project, tools: Sequence[str]) -> list[Step]:
    """The commands of one of a project's `tools`. `settings` is the text of that one's."""
    match tool:
        case "pytest":
            return []  # It has come first.
        case "ruff":
            return _ruff(settings, project, tools)
        case "black" | "isort":
            return _formatter(tool, project)
        case "mypy":
            return [_mypy(settings, project)]
        case "flake8" if not re.search("venv|extend.exclude", settings):
            arguments = _arguments("flake8", project) or "."
            return [Step("check", f"flake8 --extend-exclude=.venv {arguments}")]
        case _:
            command = "ty check" if tool == "ty" else tool
            return [Step("check", f"{command} {_arguments(command, project)}".strip())]


def _arguments(command: str, project: Project) -> str:
    """Those that the project first gives a command, less any that say whether to edit."""
    found = project.search(f"{_LEAD}{command} ({_PLAIN_ARGUMENTS})")
    return " ".join(word for word in found[1].split() if word not in _MODES) if found else ""


def _formatter(command: str, project: Project, is_guess: bool = False) -> list[Step]:
    arguments = _arguments(command, project) or "."
    return [
        Step("fix", f"{command} {arguments}", is_guess=is_guess, tool=command),
        Step("check", f"{command} --check {arguments}", is_guess=is_guess, tool=command),
    ]


def _ruff(settings: str, project: Project, tools: Sequence[str]) -> list[Step]:
    arguments = _arguments("ruff check", project) or "."
    steps = [Step("check", f"ruff check --no-fix {arguments}")]
    if re.search(r"(?m)^fix *= *true", settings) or project.runs(r"ruff.*(\n.*){0,2}--fix\b"):
        steps.append(Step("fix", f"ruff check --fix-only {arguments}"))
    if project.runs("ruff[ .-]format"):
        steps += _formatter("ruff format", project)
    elif "black" not in tools and not project.runs(r"\b(black|yapf)\b"):
        steps += _formatter("ruff format", project, is_guess=True)
    return steps


def _mypy(settings: str, project: Project) -> Step:
    if arguments := _arguments("mypy", project):
        return Step("check", f"mypy {arguments}")
    if re.search(r"(?m)^(files|packages) *=", settings):
        return Step("check", "mypy")
    # Many a project's tests and examples have no types.
    source = _source_folders(project)
    return Step("check", "mypy .", otherwise=shlex.join(["mypy", *source]) if source else None)


def _source_folders(project: Project) -> list[str]:
    if project.find("src/*.py"):
        return ["src"]
    tops = [path.split("/")[0] for path in project.find("*/__init__.py") if path.count("/") == 1]
    return [top for top in tops if top.isidentifier() and not top.startswith("test")]
