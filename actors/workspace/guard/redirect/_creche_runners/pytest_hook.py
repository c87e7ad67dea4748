"""Adds a plugin to pytest. One named in the environment would break a run that cannot import it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from _pytest.config import hookimpl

from .reporting import Run, is_lenient, last_error, summary


def patch(module: Any) -> None:
    prepare = module._prepareconfig

    def prepare_observed(*args: Any, **kwargs: Any) -> Any:
        leniency = Leniency() if is_lenient() else None
        run = Run.begin("pytest")
        if run is None:
            return prepare(*args, **kwargs)
        try:
            config = prepare(*args, **kwargs)
        except BaseException as error:
            if isinstance(error, module.ConftestImportFailure):
                run.unloaded(str(error.path), summary(error.__cause__ or error))
                run.end(has_run_all=False)
            elif isinstance(error, Exception):  # Such as a wrong option. An exit is to be seen.
                run.retract()
            run.close()
            raise
        plugin = Plugin(run, config)
        config.add_cleanup(plugin.close)
        config.pluginmanager.register(plugin)
        if leniency:
            config.pluginmanager.register(leniency)
        return config

    module._prepareconfig = prepare_observed


class Plugin:
    """Reports each test. Under xdist it is in the main process, which hears of them all."""

    def __init__(self, run: Run, config: Any) -> None:
        self._run = run
        self._config = config
        self._is_testing = False  # Not so for `--help` or `--collect-only`.
        self._was_interrupted = False
        self._failing: set[str] = set()  # A test's own report passes, though a subtest failed.
        self._files: dict[str, str] = {}  # Of the tests that are under way, by id.

    def close(self) -> None:
        if not self._is_testing:
            self._run.retract()
        self._run.close()

    def pytest_sessionstart(self) -> None:
        self._is_testing = not self._config.getoption("collectonly", False)

    def pytest_collectreport(self, report: Any) -> None:
        with contextlib.suppress(Exception):
            path, _, name = report.nodeid.partition("::")
            if report.failed:
                self._run.unloaded(self._absolute(path), _message(report))
            elif report.skipped:
                self._run.test(self._absolute(path), name, "skipped")

    def pytest_runtest_logstart(self, nodeid: str, location: Any) -> None:
        """Find the test's file now, before its mocks of `os.path` are in place."""
        with contextlib.suppress(Exception):
            file = self._absolute(nodeid.partition("::")[0])
            # An id does not lead to a file that is outside pytest's root.
            self._files[nodeid] = file if os.path.isfile(file) else self._absolute(location[0])

    def pytest_runtest_logreport(self, report: Any) -> None:
        with contextlib.suppress(Exception):
            path, _, name = report.nodeid.partition("::")
            file = self._files.get(report.nodeid) or self._absolute(path)
            if report.failed:
                self._failing.add(report.nodeid)
                self._run.test(file, name, "failed", _message(report))
            elif report.skipped or hasattr(report, "wasxfail"):
                self._run.test(file, name, "skipped")
            elif report.passed and report.when == "call" and report.nodeid not in self._failing:
                self._run.test(file, name, "passed")
            if report.when == "teardown":
                self._failing.discard(report.nodeid)
                self._files.pop(report.nodeid, None)

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True  # Also by `pytest.exit`, or errors in collection.

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        is_regular = exitstatus in (0, 1, 5)  # Tests passed or failed, or there were none.
        has_given_up = self._was_interrupted or session.shouldfail or session.shouldstop
        self._run.end(has_run_all=is_regular and not has_given_up)

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(str(self._config.rootdir), path))


class Leniency:
    """Takes failed tests out of the count that pytest exits by, once all have run.

    What else is in that count stays: a file that did not load, or pytest-cov's threshold.
    """

    def __init__(self) -> None:
        self._session: Any = None
        self._failures = 0

    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    @hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self) -> Iterator[None]:
        before = self._session.testsfailed
        yield
        self._failures += self._session.testsfailed - before

    @hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Iterator[None]:
        yield
        self._session.testsfailed -= self._failures


def _message(report: Any) -> str:
    with contextlib.suppress(AttributeError):
        return str(report.longrepr.reprcrash.message)
    with contextlib.suppress(AttributeError):
        return str(report.longrepr.errorstring)  # Of a fixture that does not exist.
    return last_error(re.sub(r"(?m)^(\x1b\[[0-9;]*m)*E   ", "", str(report.longrepr)))
