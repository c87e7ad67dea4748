"""Reads what a command goes on to run: the shell scripts, make recipes and npm scripts it names.

It runs nothing, so it is a good guess and no more.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

_MOST_BYTES = 2**16
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAKE_RULE = re.compile(r"^([^\s#:=][^\n:=]*):(?!=)(.*(?:\n(?:\t.*)?)*)", re.M)
_MAKE_VARIABLE = re.compile(r"^(export +)?(\w+) *[:?]*= *(.*)", re.M)
_COMMENT = re.compile(r"^\s*#(?!!).*", re.M)


def behind(command: str, folder: Path) -> str:
    """The text of all that a command calls in `folder`, at any depth."""
    texts = [command]
    for text in texts:
        texts += [called for called in dict.fromkeys(_called(text, folder)) if called not in texts]
    return "\n".join(texts[1:])


def words_of(text: str) -> list[str]:
    return re.findall(r"[\w./:+-]+", text)


def _called(text: str, folder: Path) -> Iterator[str]:
    for word in words_of(text):
        script = _read(folder / word) if not word.startswith("/") else ""
        if word.endswith(".sh") or re.match(r"#!.*(sh\b|python.* -)", script):
            yield _COMMENT.sub("", script)
    for arguments in re.findall(r"\b(?:make|MAKE[)}])(?![\w-])([^\n;&|]*)", text):
        yield from _recipes(words_of(arguments), folder)
    for name in re.findall(r"\b(?:p?npm|yarn) +(?:run +)?([\w:-]+)", text):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            yield str(json.loads(_read(folder / "package.json"))["scripts"][name])


def _recipes(targets: list[str], folder: Path) -> Iterator[str]:
    makefile = _COMMENT.sub("", "".join(_read(folder / name) for name in _MAKEFILES))
    for is_exported, name, value in _MAKE_VARIABLE.findall(makefile):
        makefile = makefile.replace(f"$({name})", value).replace(f"${{{name}}}", value)
        if is_exported:
            yield f"{name}={value}"
    rules = {name: rest for names, rest in _MAKE_RULE.findall(makefile) for name in names.split()}
    default = [name for name in rules if not name.startswith(".")][:1]
    wanted = [target for target in targets if target in rules] or default
    for target in wanted:
        prerequisites = rules[target].partition("\n")[0].split()
        wanted += [name for name in prerequisites if name in rules and name not in wanted]
        yield rules[target]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_MOST_BYTES)
    return ""
