"""Adds a plugin to pytest. One named in the environment would break a run that cannot import it."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from .reporting import Run, summary

_INTERRUPTED = 2
_INTERNAL_ERROR = 3


def patch(module: Any) -> None:
    prepare = module._prepareconfig

    def prepare_observed(*args: Any, **kwargs: Any) -> Any:
        run = Run.begin("pytest")
        if run is None:
            return prepare(*args, **kwargs)
        try:
            config = prepare(*args, **kwargs)
        except BaseException as error:
            if isinstance(error, module.ConftestImportFailure):
                run.unloaded(str(error.path), summary(error.__cause__ or error))
                run.end(has_run_all=False)
            run.close()
            raise
        config.add_cleanup(run.close)
        with contextlib.suppress(Exception):
            config.pluginmanager.register(Plugin(run, config))
        return config

    module._prepareconfig = prepare_observed


class Plugin:
    """Reports each test. Under xdist it is in the main process, which hears of them all."""

    def __init__(self, run: Run, config: Any) -> None:
        self._run = run
        self._root = str(config.rootdir)
        self._failures: dict[str, str] = {}  # Of the tests that are under way.

    def pytest_collectreport(self, report: Any) -> None:
        with contextlib.suppress(Exception):
            file, name = self._place(report)
            if report.failed:
                self._run.unloaded(file, _message(report))
            elif report.skipped:
                self._run.test(file, name, "skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        with contextlib.suppress(Exception):
            file, name = self._place(report)
            if report.failed:
                self._run.test(file, name, "failed", _message(report))
            elif report.skipped:
                self._run.test(file, name, "skipped")
            elif report.passed and report.when == "call":
                self._run.test(file, name, "passed")

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        has_given_up = session.shouldfail or exitstatus in (_INTERRUPTED, _INTERNAL_ERROR)
        self._run.end(has_run_all=not has_given_up)

    def _place(self, report: Any) -> tuple[str, str]:
        """A test's file, and its name there."""
        path, _, name = report.nodeid.partition("::")
        return os.path.normpath(os.path.join(self._root, path)), name


def _message(report: Any) -> str:
    with contextlib.suppress(AttributeError):
        return str(report.longrepr.reprcrash.message)
    text = str(report.longrepr)
    errors: list[str] = re.findall(r"^E   (\S.*)", text, re.MULTILINE)
    return errors[-1] if errors else text
