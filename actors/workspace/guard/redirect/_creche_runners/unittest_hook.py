"""Listens to the result that unittest's outermost suite is run with, by whichever runner."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import traceback
from typing import Any

from .reporting import STARTUP_FOLDER, Run, is_lenient, last_error, summary

_FIRST_FOLDER = os.getcwd()
_OUTCOMES = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "failed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",  # Only if it is given an error.
}


def patch(unittest: Any) -> None:
    load = unittest.TestProgram.createTests
    call = unittest.BaseTestSuite.__call__
    init = unittest.TextTestRunner.__init__

    def load_observed(*args: Any, **kwargs: Any) -> None:
        run = Run.begin("unittest")
        if run is None:
            load(*args, **kwargs)
            return
        with contextlib.closing(run):
            try:
                load(*args, **kwargs)
            except Exception as error:
                run.unloaded(_culprit(traceback.format_exc()) or "unittest", summary(error))
                run.end(has_run_all=False)
                raise
            run.retract()

    def call_observed(suite: Any, *args: Any, **kwargs: Any) -> Any:
        run = Run.begin("unittest") if args and isinstance(args[0], unittest.TestResult) else None
        if run is None:
            return call(suite, *args, **kwargs)
        with contextlib.closing(run), _listening(args[0], run):
            returned = call(suite, *args, **kwargs)
            run.end(has_run_all=not args[0].shouldStop)
            return returned

    def init_observed(runner: Any, *args: Any, **kwargs: Any) -> None:
        init(runner, *args, **kwargs)
        if is_lenient():
            runner.run = _leniently(runner.run)  # A subclass may have a `run` of its own.

    unittest.TextTestRunner.__init__ = init_observed
    unittest.TestProgram.createTests = load_observed
    unittest.BaseTestSuite.__call__ = call_observed


def _leniently(run: Any) -> Any:
    """A runner's `run`, which takes the failed tests out of its result once it has printed them."""

    def run_leniently(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        with contextlib.suppress(Exception):
            if not result.shouldStop:
                result.errors = [error for error in result.errors if _is_stand_in(error[0])]
                result.failures = []
                result.unexpectedSuccesses = []
        return result

    return run_leniently


def _is_stand_in(test: Any) -> bool:
    """Whether it is no test, but holds the error of an import, a `setUpClass` or the like."""
    return type(test).__name__ in ("_FailedTest", "_ErrorHolder")


def _listening(result: Any, run: Run) -> contextlib.ExitStack:
    """Report what is added to `result`, until the block ends."""

    def listen(method: str) -> None:
        add = getattr(result, method)

        def add_observed(test: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(Exception):
                _report(run, method, test, [*args, *kwargs.values()])
            return add(test, *args, **kwargs)

        setattr(result, method, add_observed)
        undoing.callback(setattr, result, method, add)

    undoing = contextlib.ExitStack()
    for method in _OUTCOMES:
        listen(method)
    return undoing


def _report(run: Run, method: str, test: Any, details: list[Any]) -> None:
    error = details[-1][1] if details and isinstance(details[-1], tuple) else None
    if method == "addSubTest" and error is None:
        return
    if type(test).__name__ == "_FailedTest":  # It stands for a module that did not import.
        run.unloaded(_culprit(str(error)) or test._testMethodName, last_error(str(error)))
    elif type(test).__name__ == "_ErrorHolder" and error:  # As for `setUpClass`.
        file, name = _place(test)
        run.unloaded(file, summary(error), name)
    elif method == "addUnexpectedSuccess":
        run.test(*_place(test), outcome="failed", message="It passed, but was expected to fail.")
    else:
        message = None if error is None else summary(error)
        run.test(*_place(test), outcome=_OUTCOMES[method], message=message)


def _place(test: Any) -> tuple[str | None, str]:
    """A test's file, and its name there as pytest would give it."""
    if type(test).__name__ == "_SubTest":
        test = test.test_case
    # An error in `setUpClass` or the like comes as "setUpClass (module.Class)".
    dotted = re.sub(r"^(\w+) \((\S+)\)$", r"\2.\1", test.id())
    if dotted.startswith("unittest."):  # It stands for a module that skipped itself.
        return None, test._testMethodName
    module = dotted
    while module:
        module = module.rpartition(".")[0]
        file = getattr(sys.modules.get(module), "__file__", None)
        if file:
            return _absolute(file), dotted[len(module) + 1 :].replace(".", "::", 1)
    return None, dotted


def _absolute(file: str) -> str:
    """It calls nothing of `os.path` if it can help it, since a test's mocks may be in place."""
    return file if file.startswith("/") else os.path.normpath(os.path.join(_FIRST_FOLDER, file))


def _culprit(printed_traceback: str) -> str | None:
    """The file that unittest was importing."""
    ours = (os.path.dirname(os.__file__) + "/unittest/", STARTUP_FOLDER, "<")
    files: list[str] = re.findall(r'^  File "(.*)", line', printed_traceback, re.MULTILINE)
    return next((_absolute(file) for file in files if not file.startswith(ours)), None)
