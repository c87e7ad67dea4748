"""Jest, Vitest, Mocha and `node --test`. Their hooks are in `node/`, one file for each."""

import json
import re
import shlex
from pathlib import Path

from creche.actors.workspace.guard.runners import launcher, mentions
from creche.actors.workspace.guard.runners.runner import Runner, Scene, files_that_passed
from creche.protocol.guard.results import CANARY, Results

_PRELOAD = Path(__file__).resolve().with_name("node") / "preload.cjs"
_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
_PERMISSIONS = re.compile(r"--experimental-permission|(?i:node).*--permission(?![\w-])")
_LAUNCHER_STEP = """
case ${NODE_OPTIONS-} in
*OURS*) ;;
*) export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }"OURS ;;
esac"""

_TEST_FUNCTION = re.compile(r"^\s*(?:await )?(it|test|specify)(?:\.each)?\s*[(`]", re.MULTILINE)
_ONLY = re.compile(r"\.only\b|\bonly: true|\b(?:fit|fdescribe)\(")
_NO_LINT = "// prettier-ignore\n// eslint-disable-next-line"  # A linter may run before the tests.
# How a file asserts, and an assertion of that kind which is false.
_FALSE_ASSERTIONS = {
    r"\.(toBe|toEqual|toStrictEqual)\(": r"expect(1).\1(2);",
    r"\)\.to\.((?:deep\.)?equal|eql)\(": r"expect(1).to.\1(2);",
    r"\bassert\.(equal|strictEqual|deepEqual|deepStrictEqual)\(": r"assert.\1(1, 2);",
}


def _environment(scene: Scene) -> dict[str, str]:
    """Our option in NODE_OPTIONS. Where the project sets that, the launcher adds it again."""
    given = scene.env.get("NODE_OPTIONS", "")
    lines = [f"node {given}", *(mention.line for mention in scene.mentions)]
    if any(map(_PERMISSIONS.search, lines)):  # Such a Node may refuse to read our files.
        return {}
    if not given and mentions.may_be_read("NODE_OPTIONS", scene.mentions):
        return {}  # Ours would displace a default, even if it came just before `npm`.
    option = f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)}"
    added = {"NODE_OPTIONS": f"{given} {option}".lstrip()}
    if mentions.is_named("NODE_OPTIONS", scene.mentions):
        step = _LAUNCHER_STEP.replace("OURS", shlex.quote(option))
        added |= launcher.add_step(step, ["node"], scene.env, scene.scratch)
    return added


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


JEST = Runner("jest", _environment, _add_canary)
VITEST = Runner("vitest", _environment, _add_canary)
MOCHA = Runner("mocha", _environment, _add_canary)
NODE_TEST = Runner("node:test", _environment, _add_canary)
