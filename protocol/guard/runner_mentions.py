"""Whether a change comes near the test runner, so that the check has to be tried further."""

import re
from collections.abc import Sequence

from creche.protocol.guard.source.edits import Edit, FileText
from creche.protocol.guard.source.tokens import is_prose

EXIT = re.compile(
    r"""(?<![\w.])((os|sys|process|Deno|System|syscall)\.)?(_?[eE]xit!?|reallyExit)(\ ?\(|\ \d|$)
    | \bSystemExit\b
    """,
    re.VERBOSE,
)
_RUNNER = re.compile(
    r"""(?<![a-z])(py\.?test|unittest|doctest|pluggy|jest|vitest|mocha|chai|rspec|junit)(?![a-z])
    | \bnode:(test|assert)\b | \bnode\b.{0,200}\ --test\b | NODE_TEST_ | require\(.assert\b
    | \b(go|cargo)\ (test|nextest)\b | \btesting\.(T|M|Testing)\b | "testing" | "test\.\w+"
    | \bTestCase\b | \bAssertionError\b | \bexpect\.(extend|addEqualityTesters)\b
    | \bglobal(This)?\.(expect|it|test)\b | macro_rules!\ *assert
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LAUNCHER = re.compile(
    r"""\b(tox|nox|(npm|pnpm|yarn|bun)(\ run)?\ test)\b | (^|["'`;&|(])\ *make\b(?!\ ?\()""",
    re.VERBOSE | re.MULTILINE,
)
_SCRIPT = re.compile(r"(^|/)([mM]akefile|[jJ]ustfile|package\.json|tox\.ini)$|\.(mk|bat|cmd|ps1)$")


def names_runner(edits: Sequence[Edit]) -> bool:
    """Whether a line that is added to an unprotected file names a runner or its assertions."""
    return any(edit.adds(_RUNNER) for edit in _unprotected(edits))


def may_hide_runner(edits: Sequence[Edit]) -> bool:
    """Whether a changed, unprotected file may have started a runner, or may now stop one."""
    return any(
        edit.adds(EXIT)
        or _may_start_one(edit.path, edit.old)
        or _may_start_one(edit.path, edit.new)
        for edit in _unprotected(edits)
    )


def is_script(path: str, source: FileText) -> bool:
    return source.language == "bash" or bool(_SCRIPT.search(path))


def _may_start_one(path: str, source: FileText) -> bool:
    if is_script(path, source) or source.text.startswith("#!/"):
        return True
    return bool(_RUNNER.search(source.text) or _LAUNCHER.search(source.text))


def _unprotected(edits: Sequence[Edit]) -> list[Edit]:
    return [edit for edit in edits if edit.role in ("source", "exempt") and not is_prose(edit.path)]
