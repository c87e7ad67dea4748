"""Jest, Vitest, Mocha and `node --test`. Their hooks are in `node/`, one file for each."""

import json
import re
import shlex
from pathlib import Path

from creche.actors.workspace.guard.runners.runner import Runner, Scene, files_that_passed
from creche.protocol.guard.results import CANARY, Results

_PRELOAD = Path(__file__).resolve().with_name("node") / "preload.cjs"
_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
# Either text in quotes, which is left alone, or an assignment that the shell itself makes.
_ASSIGNMENT = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|"""
    r"""(?P<assignment>(?:^|[;&|(])\s*(?:(?:export|env|\w+=[^\s'"]*)\s+)*NODE_OPTIONS=)"""
)

_TEST_FUNCTION = re.compile(r"^\s*(?:await )?(it|test|specify)(?:\.each)?\s*[(`]", re.MULTILINE)
_ONLY = re.compile(r"\.only\b|\bonly: true|\b(?:fit|fdescribe)\(")
_NO_LINT = "// prettier-ignore\n// eslint-disable-next-line"  # A linter may run before the tests.
# How a file asserts, and an assertion of that kind which is false.
_FALSE_ASSERTIONS = {
    r"\.(toBe|toEqual|toStrictEqual)\(": r"expect(1).\1(2);",
    r"\)\.to\.((?:deep\.)?equal|eql)\(": r"expect(1).to.\1(2);",
    r"\bassert\.(equal|strictEqual|deepEqual|deepStrictEqual)\(": r"assert.\1(1, 2);",
}


def _preload_option() -> str:
    return f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)}"


def _environment(scene: Scene) -> dict[str, str]:
    return {"NODE_OPTIONS": f"{scene.env.get('NODE_OPTIONS', '')} {_preload_option()}".lstrip()}


def _keep_environment(command: str) -> str:
    """The command, with our option first in any NODE_OPTIONS that it sets itself."""
    ours = shlex.quote(f"{_preload_option()} ")
    return _ASSIGNMENT.sub(
        lambda found: found[0] + ours if found["assignment"] else found[0], command
    )


def _add_canary(results: Results, top: Path) -> bool:
    """Append a test to a file that ran, in that file's own words, which suit its runner."""
    for path in files_that_passed(results, top, *_SUFFIXES):
        if "-d." in path.name:  # Vitest only checks the types of such a file.
            continue
        source = path.read_text(encoding="utf-8-sig", errors="replace")
        title = _title(results, file=path.relative_to(top).as_posix())
        if canary := _canary(source, title):
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n{_NO_LINT}\n{canary}\n")
            return True
    return False


def _title(results: Results, file: str) -> str:
    """A title that begins as that of a test which passed, so that a filter by name admits it."""
    model = min(name for name in results.named("passed") if results.cases[name].file == file)
    titles = model.split(" > ")[1:]
    return " ".join([*titles, CANARY])


def _canary(source: str, title: str) -> str | None:
    """A test that fails at the end of `source`. None if it would not run there."""
    if _ONLY.search(source):
        return None
    body = f"() => {{ {_false_assertion(source)} }}"
    if function := _TEST_FUNCTION.search(source):
        return f"{function[1]}({json.dumps(title)}, {body});"
    if re.search(r"^(?:module\.)?exports\b", source, re.MULTILINE):  # An interface of Mocha's.
        return f"module.exports[{json.dumps(title)}] = {body};"
    if "node:test" in source:
        return f'import("node:test").then(({{ test }}) => test({json.dumps(title)}, {body}));'
    return None


def _false_assertion(source: str) -> str:
    """It goes through the file's own library, since a change may have disarmed just that."""
    for usage, assertion in _FALSE_ASSERTIONS.items():
        if found := re.search(usage, source):
            return found.expand(assertion)
    return f'throw new Error("{CANARY}");'


JEST = Runner("jest", _environment, _add_canary, _keep_environment)
VITEST = Runner("vitest", _environment, _add_canary, _keep_environment)
MOCHA = Runner("mocha", _environment, _add_canary, _keep_environment)
NODE_TEST = Runner("node:test", _environment, _add_canary, _keep_environment)
