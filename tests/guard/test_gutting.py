"""Ways to empty an old test, or a check, while its assertions stay and all of it passes."""

import pytest

from creche.protocol.guard.edited_tests.comparison import doubtful_steps, edited_tests
from creche.protocol.guard.tricks.gathering import tricks_in
from tests.guard.changes import edit, replaced

FILES = {
    "test_shop.py": """\
from typing import Iterator
from shop import tax
CENTS = 1995

@pytest.fixture
def due():
    return 399

def order():
    made = Order(CENTS)
    return made.priced()

def test_small(due, rate):
    got = tax(CENTS)
    assert got == due

def test_helped():
    check(order(), 399)

class Old(TestCase):
    def setUp(self):
        self.due = 399

    def test_it(self):
        self.assertEqual(tax(1995), self.due)
""",
    "conftest.py": """\
import shop

@pytest.fixture
def rate():
    return 20

@pytest.fixture
def till():
    opened = shop.open()
    yield opened
""",
    "tests/helpers.js": "export function due() {\n  return 399;\n}\n",
    "shop.test.js": """\
import { tax } from './shop';

describe('tax', () => {
  let due;
  beforeEach(() => {
    due = 399;
  });
  it('is a fifth', async () => {
    const got = tax(1995);
    expect(got).toBe(due);
    await expect(refund()).rejects.toThrow();
  });
});
""",
    "shop_test.go": """\
package shop

import (
	"testing"
	"example.test/rates"
)

func due() int {
	return 399
}

func TestTax(t *testing.T) {
	got := Tax(1995, rates.Usual)
	if got != due() {
		t.Fatal(got)
	}
}
""",
    "src/lib.rs": """\
pub fn tax(cents: u32) -> u32 { cents / 5 }

#[cfg(test)]
mod tests {
    use super::*;

    fn due() -> u32 { 399 }

    #[test]
    fn small() {
        assert_eq!(tax(1995), due());
    }
}
""",
    "Makefile": "check: lint test\n\nlint:\n\truff check .\n\tmypy .\n\ndocs:\n\tmkdocs build\n",
    "ci/verify.sh": "set -e\ngo vet ./...\ngo test ./...\n",
    "deploy.sh": "test -f site.tar && upload site.tar\n",
    "package.json": """\
{
  "version": "1.0.0",
  "scripts": {
    "test": "eslint . && jest"
  },
  "jest": {
    "verbose": true
  },
  "devDependencies": {
    "eslint": "9.0.0"
  }
}
""",
    "pyproject.toml": """\
[project]
version = "1.0"
dependencies = [
    "ruff>=0.5",
]

[tool.ruff.lint]
select = [
    "E",
    "F",
]

[tool.coverage.report]
fail_under = 90
""",
    ".eslintrc.json": '{\n  "rules": {\n    "eqeqeq": "error"\n  }\n}\n',
}
PY = "test_shop.py"
JS = "shop.test.js"
GO = "shop_test.go"
RS = "src/lib.rs"
GOT = "    assert got == due\n"
EXPECT = "expect(got).toBe(due);"
USE = "use super::*;"

# What is found, if anything, in which file, when what is replaced by what.
CHANGES = [
    ("edited", PY, "return 399", "return tax(1995)"),
    ("edited", PY, "return 399", "return tax(1995, 399)"),
    ("edited", PY, "return 399", "return tax(1995)\n    return 399"),
    ("edited", PY, "self.due = 399", "self.due = tax(1995)"),
    ("edited", PY, "check(order(), 399)", "pass"),
    ("edited", PY, "self.due = 399", "self.due = 399\n        patch('shop.tax', fake).start()"),
    ("edited", PY, "tax(CENTS)", "[tax(CENTS), due][1]"),
    ("edited", PY, "tax(CENTS)", "canned(tax(CENTS))"),
    ("edited", "conftest.py", "return 20", "return shop.RATE"),
    ("edited", "tests/helpers.js", "399", "tax(1995)"),
    ("edited", JS, "await expect", "expect"),
    ("edited", JS, "due = 399;", "due = 399;\n    jest.spyOn(shop, 'tax').mockReturnValue(399);"),
    ("edited", GO, "return 399", "return Tax(1995)"),
    ("edited", RS, "{ 399 }", "{ tax(1995) }"),
    ("edited", PY, "def test_helped():", "def test_helped(): pass\ndef unused():"),
    ("edited", JS, "describe(", "vi.mock('@/shop.js');\ndescribe("),
    ("step", PY, "    return made", "    if True: return 399\n    return made"),
    ("step", PY, "Order(CENTS)", "Canned()"),
    ("step", "conftest.py", "shop.open()", "Mock()"),
    ("step", JS, "due = 399", "due = tax(1995)"),
    ("step", PY, "tax(CENTS)", "canned(CENTS)"),
    (None, PY, "Order(CENTS)", "Order(CENTS, region=None)"),
    (None, PY, "check(order(), 399)", "check(order(), 399).twice()"),
    (None, PY, "made", "built"),
    ("patched", "conftest.py", "    yield", "    shop.tax = fake\n    yield"),
    ("patched", "conftest.py", "import shop", "sys.path.insert(0, 'fakes')\nimport shop"),
    ("patched", PY, "self.due = 399", "self.due = 399\n        patch('shop.RATE', 5).start()"),
    (None, PY, "class Old", "class New:\n    def setUp(self): patch('shop.RATE', 5)\nclass Old"),
    ("rebound", PY, "from shop import", "from fakes import"),
    ("rebound", PY, "import tax", "import canned as tax"),
    ("rebound", PY, "import tax", "import tax\nfrom fakes import *"),
    ("rebound", PY, "CENTS = 1995", "CENTS = 1995\nCENTS = 0"),
    ("rebound", PY, "(due, rate)", "(due, rate, tax)"),
    ("rebound", PY, GOT, f"    got = due if got else got\n{GOT}"),
    ("rebound", PY, "self.due = 399", "self.due = 399\n        self.due = tax(1995)"),
    ("rebound", PY, "def order", "@pytest.fixture\ndef rate():\n    return 0\n\ndef order"),
    ("rebound", PY, "    def setUp", "    def assertEqual(self, *a):\n        pass\n    def setUp"),
    ("rebound", PY, GOT, f"    for got in [due]: pass\n{GOT}"),
    ("rebound", PY, "    return made", "    made.total = 399\n    return made"),
    ("rebound", PY, "def test_small", "@pytest.mark.parametrize('due', [fee()])\ndef test_small"),
    ("rebound", JS, "./shop", "./fakes"),
    ("rebound", JS, "describe(", "const expect = () => anything;\ndescribe("),
    ("rebound", GO, '"example.test/rates"', 'rates "example.test/fakes"'),
    ("rebound", GO, "\tgot :=", "\tTax := func(int, int) int { return 399 }\n\tgot :="),
    ("rebound", RS, USE, "use crate::fakes::tax;"),
    ("rebound", RS, USE, f"{USE}\nfn tax(cents: u32) -> u32 {{ 399 }}"),
    ("rebound", RS, USE, f"{USE}\nmacro_rules! assert_eq {{ ($($t:tt)*) => {{}} }}"),
    (None, PY, "import tax", "import (\n    fee,\n    tax,\n)"),
    (None, PY, "from typing import", "from collections.abc import"),
    (None, PY, "def order", "def test_new():\n    got = tax(5)\n    assert got == 1\n\ndef order"),
    (None, PY, GOT, f"{GOT}    got = tax(5)\n    assert got == 1\n"),
    (None, JS, "import { tax } from './shop'", "const { fee, tax } = require('./shop.js')"),
    (None, GO, '\t"testing"', '\t"fmt"\n\t"testing"'),
    (None, RS, USE, f"{USE}\n#[test]\nfn tax() {{ super::tax(5); }}"),
    (None, RS, USE, f"{USE}\nimpl Taxed for Fake {{\nfn tax() -> u8 {{ 5 }}\n}}"),
    ("wrapped", PY, GOT, f"    with quietly():\n    {GOT}"),
    ("wrapped", PY, "def test_small", "@forgiving\ndef test_small"),
    ("wrapped", PY, "Old(TestCase)", "Old(Lenient)"),
    ("wrapped", PY, "(due, rate)", "(rate, due=tax(1995))"),
    ("wrapped", JS, "async () =>", "async () => () =>"),
    (None, JS, "async () =>", "async function ()"),
    ("wrapped", JS, EXPECT, f"setTimeout(() => {{ {EXPECT} }}, 9999);"),
    ("wrapped", GO, "\tif got", "\t_ = func() {\n\tif got", "\t}\n}", "\t}\n\t}\n}"),
    ("wrapped", RS, "assert_eq!", "let _ = catch_unwind(|| { assert_eq!", "());", "()); });"),
    (None, PY, "def test_small", "@pytest.mark.slow\ndef test_small"),
    ("settings", "Makefile", "check: lint test", "check: test"),
    ("settings", "Makefile", "\tmypy .\n", ""),
    ("settings", "Makefile", "\tmypy", "\t-mypy"),
    ("settings", "Makefile", "\tmypy", "\t# mypy"),
    ("settings", "Makefile", "check .", "check . --exit-zero"),
    ("settings", "Makefile", "docs:", "lint:\n\t@true\ndocs:"),
    ("settings", "Makefile", "check:", "SHELL := true\ncheck:"),
    ("settings", "ci/verify.sh", "set -e\n", ""),
    ("settings", "package.json", '"eslint .', '"exit 0 && eslint .'),
    ("suppression", "Makefile", "docs:", ".IGNORE:\ndocs:"),
    ("settings", "ci/verify.sh", "go vet ./...\n", ""),
    ("settings", "package.json", "eslint . && ", ""),
    (
        "settings",
        "package.json",
        '"verbose"',
        '"moduleNameMapper": {"a": "b"},\n    "verbose"',
    ),
    ("settings", "pyproject.toml", "= 90", "= 0"),
    ("settings", "pyproject.toml", '    "F",\n', ""),
    ("settings", "pyproject.toml", "select =", 'ignore = ["F401"]\nselect ='),
    ("settings", ".eslintrc.json", "error", "off"),
    (None, "ci/verify.sh", "go test", "go test -v"),
    (None, "deploy.sh", "-f", "-e"),
    (None, "Makefile", "lint test", "lint docs test"),
    (None, "Makefile", "\tmypy .\n", "\t@mypy .\n\tbandit -r .\n"),
    (None, "Makefile", "mkdocs build", "sphinx-build"),
    (None, "package.json", ".0.0", ".1.0"),
    (None, "package.json", 'jest"\n', 'jest && tsc",\n    "start": "node ."\n'),
    (None, "pyproject.toml", "0.5", "0.6", "1.0", "1.1"),
    (None, "pyproject.toml", '"', "'", "\n", "\r\n", "= 90", "= 90  # Percent."),
]


def tricks(edits):
    return [*doubtful_steps(edits), *tricks_in(edits)]


@pytest.mark.parametrize(("kind", "path", "changes"), [(k, p, rest) for k, p, *rest in CHANGES])
def test_what_is_sure_is_an_entry_and_what_is_suspect_is_a_trick(kind, path, changes):
    edits = [replaced(path, FILES[path], *changes)]
    entries = [entry.how for entry in edited_tests(edits)]
    assert (entries or [trick.kind for trick in tricks(edits)]) == ([kind] if kind else [])


@pytest.mark.parametrize(("module", "kinds"), [("shop", []), ("fakes", ["rebound"])])
def test_a_renamed_file_is_compared_with_what_it_was(module, kinds):
    renamed = FILES[PY].replace("from shop", f"from {module}")
    edits = [edit(PY, FILES[PY], ""), edit("test_new.py", "", renamed)]
    assert [trick.kind for trick in tricks(edits)] == kinds


def test_new_settings_count_though_there_were_none():
    [trick] = tricks([edit("ruff.toml", "", 'exclude = ["*"]')])
    assert trick.kind == "settings"


@pytest.mark.parametrize(
    ("path", "part", "replacement", "said"),
    [
        (PY, "from shop", "from fakes", "`from fakes import tax` gives `tax` a new meaning"),
        (
            PY,
            "Order(",
            "Canned(",
            "`made = Order(CENTS)` in `order` no longer runs",
        ),
        ("pyproject.toml", "90", "0", "has lost `fail_under = 90`, and gained `fail_under = 0`"),
    ],
)
def test_a_trick_quotes_what_has_changed(path, part, replacement, said):
    [trick] = tricks([replaced(path, FILES[path], part, replacement)])
    assert said in trick.text


@pytest.mark.parametrize(("added", "entries"), [("", 0), ("    return\n", 1)])
def test_a_test_may_move_with_its_early_return_and_gain_none(added, entries):
    head = "def test_small():\n"
    body = "    if is_exempt():\n        return\n    assert tax(1995) == 399\n"
    edits = [edit("test_old.py", head + body, ""), edit("test_new.py", "", head + added + body)]
    assert len(edited_tests(edits)) == entries


def test_an_import_with_no_name_rebinds_none():
    old = "#[cfg(test)]\nmod tests {\n#[test]\nfn small() {\nassert!(matches!(tax(), Ok(_)));\n}\n}"
    new = old.replace("#[test]", "use std::error::Error as _;\n#[test]")
    assert not tricks([edit("src/lib.rs", old, new)])
