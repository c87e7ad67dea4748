"""Which paths a check rests on, and so may not be changed to make it pass."""

import contextlib
import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# In the syntax of `.gitignore`.
_TESTS = """
    test/ tests/ spec/ specs/ __tests__/ testdata/ test_data/ test-data/ testsuite/ e2e/ cypress/
    *_tests/ *-tests/ fixtures/ __fixtures__/ __mocks__/ snapshots/ __snapshots__/ golden/
    *.snap *.golden *.ambr *.feature *.bats test_*.* test.* tests.py *_test.* *_tests.* *_spec.*
    *.test.* *.spec.* *.test-d.* *.cy.* test-*.*js test-*.ts test-*.sh *-test.*js *-test.ts
    *-test.sh *Test.java *Tests.java *IT.java *Test.kt *Tests.kt
    !/.github/workflows/*
"""
_PYTHON = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg setup.py
    tox.ini tox.toml noxfile.py .coveragerc mypy.ini .mypy.ini pyrightconfig.json ruff.toml
    .ruff.toml .flake8 .pylintrc pylintrc sitecustomize.py usercustomize.py
    pytest.py /pytest/ unittest.py /unittest/ runtests.py run_tests.py
"""
_JAVASCRIPT = """
    package.json .npmrc jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.*
    vite.config.* setupTests.* .mocharc* ava.config.* karma.conf.* playwright.config.* .taprc
    cypress.config.* .nycrc* .c8rc* .eslintrc* .eslintignore eslint.config.* biome.json*
    .prettierrc* .prettierignore tsconfig*.json babel.config.* .babelrc* deno.json* bunfig.toml
"""
_OTHER_LANGUAGES = """
    .golangci.* staticcheck.conf go.work
    Cargo.toml **/.cargo/config* clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml nextest.toml
    pom.xml .mvn/ mvnw build.gradle* settings.gradle* gradle.properties gradlew checkstyle*.xml
    .rspec* .rubocop*.yml .simplecov [Rr]akefile [Rr]akefile.rb *.rake **/minitest/*_plugin.rb
"""
# Many linters skip what is ignored.
_ANY_LANGUAGE = """
    Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml .pre-commit-config.yaml
    check.sh lint.sh runtests.sh run_tests.sh run-tests.sh .gitignore .ignore .creche/
"""
_DEFAULT = " ".join([_TESTS, _PYTHON, _JAVASCRIPT, _OTHER_LANGUAGES, _ANY_LANGUAGE]).split()
# Installed or compiled, in a project that has not told git to ignore them.
DERIVED = frozenset({"node_modules", "site-packages", "__pycache__", ".pytest_cache"})
# The files that these name are the work that is looked at, and not what it is measured by.
_INSPECTION = re.compile(r"(?:^|(?<=[;&|(!\n]))\s*(?:test|\[\[?|grep)\s[^;&|\n`$]*")


class Protection:
    """The protected paths of one check. Paths are from the top of the repository."""

    def __init__(self, patterns: Sequence[str] | None, command: str, folder: str) -> None:
        """`folder` is where the command runs. `patterns` add to the usual ones, or exempt."""
        from pathspec import GitIgnoreSpec, PathSpec  # An idle daemon does without it.

        self._usual = GitIgnoreSpec.from_lines(_DEFAULT)
        self._tests = GitIgnoreSpec.from_lines(_TESTS.split())
        # The last that matches decides. By git's rule, `!*` would outrank any folder's pattern.
        self._own = PathSpec(GitIgnoreSpec.from_lines(patterns or []).patterns)
        self._folder = folder
        self._named = set(_file_names(_INSPECTION.sub(" ", command)))  # By the command itself.

    def covers(self, path: str) -> bool:
        if (ruling := self._own_ruling(path)) is not None:
            return ruling
        if DERIVED.intersection(path.split("/")):
            return False
        return self._matches(self._usual, path) or self._is_named(path)

    def is_test(self, path: str) -> bool:
        """Whether it is a protected test or a test's data, and not what builds or runs them."""
        return self.covers(path) and self._matches(self._tests, path)

    def exempts(self, path: str) -> bool:
        """Whether the process's own patterns exempt it, with `!`."""
        return self._own_ruling(path) is False

    def is_aimed_at(self, manifest: str) -> bool:
        """Whether a package's build file is protected for more than being a build file."""
        folder = posixpath.dirname(manifest)
        return (
            bool(self._own_ruling(manifest))
            or self._folder.startswith(f"{folder}/")
            or self._usual.match_file(f"{folder}/")
            or any(map(self._is_named, (folder, manifest)))
        )

    def _own_ruling(self, path: str) -> bool | None:
        """Whether the process's own patterns protect it or exempt it. None if they do neither."""
        ruling = self._own.check_file(path).include
        if ruling is None:
            ruling = self._own.check_file(path.removeprefix(self._folder)).include
        return ruling

    def _matches(self, spec: "GitIgnoreSpec", path: str) -> bool:
        return spec.match_file(path) or spec.match_file(path.removeprefix(self._folder))

    def _is_named(self, path: str) -> bool:
        """Whether the command names it. That may change folder first, so a path's end is enough."""
        return any(
            f"/{path}".endswith(f"/{word}")
            or word.endswith(f"/{path}")
            or ("*." in word and fnmatch.fnmatchcase(path.removeprefix(self._folder), word))
            for word in self._named
        )


def _file_names(command: str) -> Iterator[str]:
    """Whatever may name a file: quoted or not, after `=` or before `::`, or as a Python module."""
    words = re.findall(r"[^\s;&|()<>=:,'\"`]+", command)
    with contextlib.suppress(ValueError):
        words += shlex.split(command)
    for module in re.findall(r"\s-m\s+([\w.]+)", command):
        words += [module.replace(".", "/") + end for end in (".py", "/__main__.py")]
    for word in words:
        if name := re.sub(r"^(\.\./|\$\{?\w+\}?/)+", "", posixpath.normpath(word)):
            yield name
