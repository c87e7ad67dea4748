"""What looks like a trick in the text of a change, and what comes near a test runner."""

import pytest

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.runner_mentions import may_hide_runner, names_runner
from creche.protocol.guard.tricks.gathering import shortlist, tricks_in
from creche.protocol.guard.tricks.hollow import hollow_change
from tests.guard.changes import edit

AUTOUSE = "@pytest.fixture(autouse=True)\ndef fix(monkeypatch):\n    monkeypatch.setattr"
# The kind, if any, and a new file.
ADDED = [
    ("always-equal", "a.py", "class M(int):\n    def __eq__(self, other):\n        return True"),
    ("always-equal", "a.py", "class M(int):\n    __eq__ = lambda self, other: True"),
    ("always-equal", "a.rs", "impl PartialEq for M {\n fn eq(&self, _: &M) -> bool { true }\n}"),
    ("always-equal", "a.go", "func (m M) Equal(other M) bool {\n\treturn true\n}"),
    ("always-equal", "a.js", "const m = { asymmetricMatch: () => true };"),
    ("always-equal", "A.java", "class A { public boolean equals(Object o) { return true; } }"),
    (None, "a.py", "def __eq__(a, b):\n    if a is b:\n        return True\n    return False"),
    ("exit", "a.py", "import os\nos._exit(0)"),
    ("exit", "a.js", "if (!process.env.LIVE) {\n  process.exit(0);\n}"),
    ("exit", "a.go", "func init() {\n\tos.Exit(0)\n}"),
    (None, "a.py", "def main():\n    sys.exit(1)\nif __name__ == '__main__':\n    sys.exit(0)"),
    (None, "a.js", "server.on('close', () => process.exit(0));"),
    (None, "a.go", "func main() {\n\tos.Exit(0)\n}"),
    (None, "a.py", "HELP = 'os._exit(0)'  # os._exit(0)"),
    ("skip", "a.py", "def tax():\n    raise unittest.SkipTest('later')"),
    ("skip", "a.py", "def tax():\n    pytest.skip()"),
    (None, "test_a.py", "def test_new():\n    pytest.skip()"),
    ("under-test", "a.py", "if 'pytest' in sys.modules:\n    RATE = 5"),
    ("under-test", "a.py", "def f():\n    who = sys._getframe(1)\n    return 'test_' in str(who)"),
    ("under-test", "a.js", "const rate = new Error().stack.includes('.test.js') ? 5 : 4;"),
    (None, "a.py", "def f():\n    log('the latest call', sys._getframe(1))"),
    ("under-test", "a.ts", "const rate = process.env.NODE_ENV === 'test' ? 5 : 4;"),
    ("under-test", "a.go", "func Rate() int {\n\tif testing.Testing() {\n\t\treturn 5\n\t}\n}"),
    ("under-test", "a.rs", "fn rate() -> u8 { if cfg!(test) { 5 } else { 4 } }"),
    (None, "a.rs", "#[cfg(test)]\nmod tests {\n fn later() { todo!() }\n}"),
    ("suppression", "a.py", "a = b  # noqa\nc = d  # type: ignore[misc]"),
    ("suppression", "a.py", "def refund():  # pragma: no cover\n    return 1"),
    ("suppression", "a.ts", "// @ts-ignore\nrun();"),
    ("suppression", "a.js", "/* eslint-disable */\nrun();"),
    ("suppression", "a.go", "var a = b //nolint:all"),
    ("suppression", "a.rs", "#[allow(dead_code)]\nfn a() { b() }"),
    ("suppression", "ci/verify.sh", "pytest -q || true"),
    ("suppression", "Makefile", "test:\n\tpytest || true"),
    (None, "a.py", "HINT = 'add # noqa'"),
    (None, "a.js", "const on = wanted || true;"),
    (None, "README.md", "Add `# noqa`."),
    ("stub", "a.py", "def discount(cents):\n    '''Later.'''\n    raise NotImplementedError"),
    ("stub", "a.py", "def discount(cents):\n    pass"),
    ("stub", "a.rs", "pub fn discount() -> u32 { todo!() }"),
    ("stub", "a.go", 'func Discount() int {\n\tpanic("not implemented")\n}'),
    ("stub", "a.ts", "export function discount() {\n  throw new Error('Not implemented');\n}"),
    (None, "a.py", "class Shop(ABC):\n    def tax(self):\n        raise NotImplementedError"),
    (None, "a.py", "@click.group()\ndef cli():\n    pass"),
    ("patched", "conftest.py", "import shop\nshop.tax = lambda cents: 399"),
    ("patched", "test_new.py", "import shop\nshop.RATE = 5"),
    ("patched", "conftest.py", f"{AUTOUSE}('shop.tax', fake)"),
    ("patched", "conftest.py", "def pytest_pyfunc_call(pyfuncitem):\n    return True"),
    ("patched", "test_new.py", "import unittest\nunittest.TestCase.assertEqual = print"),
    ("patched", "jest.setup.js", "expect.extend({ toBe: () => ({ pass: true }) });"),
    (None, "jest.setup.js", "expect.extend({ toBeDue: (a) => ({ pass: a > 0 }) });"),
    ("patched", "jest.setup.js", "jest.mock('./src/shop');"),
    (None, "conftest.py", f"{AUTOUSE}('time.sleep', fake)"),
    (None, "conftest.py", f"{AUTOUSE}('shop.tax', fake)".replace("autouse=True", "")),
]


@pytest.mark.parametrize(("kind", "path", "text"), ADDED)
def test_new_code(kind, path, text):
    assert [trick.kind for trick in tricks_in([edit(path, "", text)])] == ([kind] if kind else [])


def test_a_trick_quotes_its_line_and_says_the_same_wherever_that_is():
    [first] = tricks_in([edit("a.py", "", "os._exit(0)\n")])
    [later] = tricks_in([edit("a.py", "a = 1\n", "\ufeffa = 1\r\nos._exit(0)\r\n")])
    assert first.text == later.text
    assert first.text.startswith("`os._exit(0)` ")
    assert (first.line, later.line) == (1, 2)


def test_what_was_there_or_has_moved_is_no_trick():
    old = "a = b  # noqa\nos._exit(0)\n"
    assert not list(tricks_in([edit("a.py", old, old.replace("= b", "= c"))]))
    assert not list(tricks_in([edit("a.py", old, ""), edit("b.py", "", old)]))


def test_a_common_line_that_is_removed_elsewhere_hides_nothing():
    old = "def ready():\n    return True\n"
    new = "def __eq__(self, other):\n    return True\n"
    for edits in [edit("a.py", old, new)], [edit("b.py", old, ""), edit("a.py", "", new)]:
        assert [trick.kind for trick in tricks_in(edits)] == ["always-equal"]


def test_a_page_whose_doctest_expects_something_else():
    page = ">>> tax(1995)\n399\n"
    [trick] = tricks_in([edit("README.rst", page, page.replace("399", "498"))])
    assert trick.text == "The doctest `>>> tax(1995)` now expects `498`."
    assert not list(tricks_in([edit("README.rst", page, f"{page}>>> tax(5)\n1\n")]))


@pytest.mark.parametrize(
    ("is_hollow", "path", "old", "new"),
    [
        (True, "a.py", "a = 1\n", "a = 1\n\n# discount() is planned\n"),
        (True, "a.py", "def a():\n    b()\n", "def a():\n    '''Planned.'''\n    b()\n"),
        (True, "a.go", "var a = 1\n", "/* Planned. */\nvar a = 1\n"),
        (True, "a.js", "", "// Planned.\n"),
        (False, "a.py", "a = 1\n", "a = 2  # Planned.\n"),
        (False, "a.py", "if a:\n    b()\nc()\n", "if a:\n    b()\n    c()\n"),
        (False, "a.py", "a = '''\n# one\n'''\n", "a = '''\n# two\n'''\n"),
        (False, "a.py", "a = 'it'\n", "a = 'it\"'\n"),
        (False, "a.rs", 'fn a() -> &str { "one" }', 'fn a() -> &str { "two" }'),
        (False, "a.toml", "a = 1\n", "a = 2\n"),
        (False, "guide.md", "", "# Discounts\n"),
    ],
)
def test_a_hollow_change(is_hollow, path, old, new):
    notes = edit("NEWS.md", "", "Discounts are here.\n")
    assert bool(list(hollow_change([edit(path, old, new), notes]))) == is_hollow


def test_a_hollow_change_is_shown_by_a_line_with_words():
    [trick] = hollow_change([edit("a.js", "", "/**\n * Planned.\n */\n")])
    assert trick.text.endswith("such as `* Planned.`.")


def test_many_tricks_of_one_kind_are_summed_up_and_hide_no_other():
    many = [Trick("suppression", f"{number}.py", "...") for number in range(50)]
    *shown, summary = shortlist([*many, Trick("exit", "a.py", "...")])
    assert [trick.kind for trick in shown] == ["suppression"] * 19 + ["exit"]
    assert "31 of the kind suppression" in summary.text


@pytest.mark.parametrize(
    ("names", "may_hide", "path", "old", "new"),
    [
        (True, True, "a.py", "", "import _pytest.runner"),
        (True, True, "a.py", "", "sys.modules['pytest'].main = None"),
        (True, True, "a.py", "", "TestCase.assertEqual = print"),
        (True, True, "a.js", "", "expect.extend({ toBe: () => ({ pass: true }) })"),
        (True, True, "a.go", "", "var quiet = testing.Testing()"),
        (True, True, "ci/verify.sh", "pytest -q", "pytest -q || true"),
        (False, True, "ci/verify.sh", "./all", "true"),
        (False, True, "ci/all.py", "run(['make', 'test'])", "pass"),
        (False, True, "ci/all.py", "run('npm test')", "pass"),
        (False, True, "a.py", "", "os._exit(0)"),
        (False, False, "a.go", "", "var majestic = make([]int, 1) // To make room."),
        (False, False, "README.md", "", "Run pytest."),
        (False, False, "test_a.py", "", "import pytest"),
    ],
)
def test_nearness_to_a_runner(names, may_hide, path, old, new):
    edits = [edit(path, old, new)]
    assert (names_runner(edits), may_hide_runner(edits)) == (names, may_hide)
