"""Writes the events of one run of a test runner, as `runners/events.py` reads them."""

from __future__ import annotations

import builtins
import contextlib
import json
import os
import re
import sys

VARIABLE = "CRECHE_RESULTS"
STARTUP_FOLDER = os.path.dirname(os.path.dirname(__file__))
_MESSAGE_CHARS = 1000
_LACKS_NAME = re.compile(
    r"(ImportError|ModuleNotFoundError|NameError): |fixture '.*' not found"
    r"|AttributeError: .*(has no attribute|does not have the attribute)"
    r"|TypeError: .*(unexpected keyword argument|takes no arguments|takes .* positional .* given)"
)
_INSTANCE = re.compile(r"AttributeError: '(.*?)' object")


def is_lenient() -> bool:
    """Whether a run that began now should exit with 0, if nothing but tests failed."""
    return VARIABLE in os.environ and os.path.exists(os.path.join(os.environ[VARIABLE], "lenient"))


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
        # What is needed later is taken now, since a test may replace whatever a module holds.
        self._encode = json.JSONEncoder().encode
        self._getpid = os.getpid
        self._pid = os.getpid()
        path = os.path.join(os.environ[VARIABLE], f"python-{self._pid}.jsonl")
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._start = self._file.tell()
        self._hidden = _hide_from_tests()
        Run._is_any_open = True
        self._write(event="begin", runner=runner)

    def test(self, file: str | None, name: str, outcome: str, message: str | None = None) -> None:
        """Report the test that has this `name` in its `file`."""
        name = _full_name(file, name)
        self._write(event="test", name=name, outcome=outcome, file=file, **_cause(message))

    def unloaded(self, file: str | None, message: str | None, name: str | None = None) -> None:
        """Report a failure that is no test's own, and so leaves no result once it is mended."""
        self._write(event="unloaded", name=_full_name(file, name), file=file, **_cause(message))

    def end(self, has_run_all: bool) -> None:
        """Report that the runner came to its own end."""
        self._write(event="end", hasRunAll=has_run_all)

    def retract(self) -> None:
        """Take back all that was reported, since this was no run of tests."""
        with contextlib.suppress(OSError, ValueError):
            self._file.truncate(self._start)

    def close(self) -> None:
        """Make way for the next run, however this one ended."""
        with contextlib.suppress(OSError):
            self._file.close()
        os.environ.update(self._hidden)
        Run._is_any_open = False

    def _write(self, **event: object) -> None:
        if self._getpid() == self._pid:  # A test may fork.
            with contextlib.suppress(OSError, ValueError):
                self._file.write(self._encode(event).encode() + b"\n")


def summary(error: BaseException) -> str:
    """An exception as the end of its traceback gives it."""
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__


def last_error(traceback: str) -> str:
    """The line of a printed traceback that names its exception, or else its last."""
    errors: list[str] = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", traceback, re.MULTILINE)
    return errors[-1] if errors else traceback.strip().rpartition("\n")[2]


def _hide_from_tests() -> dict[str, str]:
    """Take out of the environment what is there only for these hooks, and give what it was."""
    hidden = {VARIABLE: os.environ.pop(VARIABLE)}
    is_redirecting = getattr(sys.modules.get("_creche_redirect"), "IS_NEEDED", False)
    if "PYTHONPATH" in os.environ and not is_redirecting:
        hidden["PYTHONPATH"] = os.environ.pop("PYTHONPATH")
        others = [path for path in hidden["PYTHONPATH"].split(os.pathsep) if path != STARTUP_FOLDER]
        if others:
            os.environ["PYTHONPATH"] = os.pathsep.join(others)
    return hidden


def _cause(message: str | None) -> dict[str, object]:
    if not message:
        return {}
    message = message[:_MESSAGE_CHARS]
    return {"message": message, "lacksName": _lacks_name(message)}


def _lacks_name(message: str) -> bool:
    instance = _INSTANCE.match(message)
    if instance and _is_built_in(instance[1]):
        return False  # The code gave a wrong value, such as None.
    return bool(_LACKS_NAME.match(message))


def _is_built_in(type_name: str) -> bool:
    is_written_in_c = "." in type_name
    is_unnamed = type_name in ("NoneType", "function", "generator", "coroutine")
    return is_written_in_c or is_unnamed or hasattr(builtins, type_name)


def _full_name(file: str | None, name: str | None) -> str:
    return "::".join(filter(None, [file and _label(file), name]))


def _label(file: str) -> str:
    """A file as a name has it. Installed tests are the same in any environment."""
    return file.rpartition("/site-packages/")[2]
