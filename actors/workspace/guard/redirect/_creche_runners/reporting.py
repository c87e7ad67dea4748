"""Writes the events of one run of a test runner, as `runners/events.py` reads them."""

from __future__ import annotations

import contextlib
import os
import re
from json import dumps
from os import getpid, write  # Tests may replace these, and a file system too.

VARIABLE = "CRECHE_RESULTS"
_MESSAGE_CHARS = 1000
_LACKS_NAME = re.compile(
    r"(ImportError|ModuleNotFoundError|NameError): "
    r"|AttributeError: (?!'(NoneType|bool|int|float|str|bytes|list|tuple|dict|set)' object)"
    r".*(has no attribute|does not have the attribute)"
    r"|TypeError: .*(unexpected keyword argument|takes no arguments|takes .* positional .* given)"
)


class Run:
    """The outermost run of a test runner. Those that its tests start are not observed."""

    _is_any_open = False

    @classmethod
    def begin(cls, runner: str) -> Run | None:
        """Begin a run, unless this is inside another or there is nowhere to write."""
        if cls._is_any_open or VARIABLE not in os.environ:
            return None
        try:
            return cls(runner)
        except OSError:
            return None

    def __init__(self, runner: str) -> None:
        self._pid = getpid()
        path = os.path.join(os.environ[VARIABLE], f"python-{self._pid}.jsonl")
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._folder = os.environ.pop(VARIABLE)
        Run._is_any_open = True
        self._write(event="begin", runner=runner)

    def test(self, file: str, name: str, outcome: str, message: str = "") -> None:
        """Report the test that has this `name` in its `file`."""
        name = "::".join(filter(None, [_label(file), name]))
        self._write(event="test", name=name, outcome=outcome, file=file, **_cause(message))

    def unloaded(self, file: str, message: str) -> None:
        self._write(event="unloaded", name=_label(file), file=file, **_cause(message))

    def end(self, has_run_all: bool) -> None:
        """Report that the runner came to its own end."""
        self._write(event="end", hasRunAll=has_run_all)

    def close(self) -> None:
        """Make way for the next run, however this one ended."""
        with contextlib.suppress(OSError):
            os.close(self._file)
        self._file = -1
        os.environ[VARIABLE] = self._folder
        Run._is_any_open = False

    def _write(self, **event: object) -> None:
        if getpid() == self._pid:  # A test may fork.
            with contextlib.suppress(OSError):
                write(self._file, dumps(event).encode() + b"\n")


def summary(error: BaseException) -> str:
    """An exception as the end of its traceback gives it."""
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__


def _cause(message: str) -> dict[str, object]:
    if not message:
        return {}
    message = message[:_MESSAGE_CHARS]
    return {"message": message, "lacksName": bool(_LACKS_NAME.match(message))}


def _label(file: str) -> str:
    """A file as a name has it. Installed tests are the same in any environment."""
    return file.rpartition("/site-packages/")[2]
