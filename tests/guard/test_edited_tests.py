"""Which changes to old tests need a ruling, and which do not."""

import pytest

from creche.protocol.guard.edited_tests.comparison import edited_tests
from creche.protocol.guard.protected_paths import Protection
from tests.guard.changes import edit, replaced

PYTHON = """\
import pytest
from shop import tax

@pytest.mark.parametrize("cents, due", [(0, 0), (5, 1), (52000, 10400)])
def test_table(cents, due):
    assert tax(cents) == due

def test_small():
    got = tax(1995)
    assert got == 399

def test_whole():
    check(tax(7))
    assert tax(3).is_integer(), "not whole"

def check(value):
    assert value >= 0
"""
JAVASCRIPT = """\
import { tax } from './shop';

describe('tax', () => {
  it('is a fifth', () => {
    const got = tax(1995);
    expect(got).toBe(399);
  });
  it.each([[0, 0], [5, 1]])('of %d', (cents, due) => {
    expect(bill({ cents })).toEqual({ cents, due });
  });
});
"""
GO = """\
package shop

func TestTax(t *testing.T) {
	cases := []struct{ in, want int }{
		{5, 1},
		{1995, 399},
	}
	for _, c := range cases {
		if got := Tax(c.in); got != c.want {
			t.Errorf("got %d", got)
		}
	}
}

func ExampleTax() {
	fmt.Println(Tax(10))
	// Output: 2
}
"""
RAISES = """\
def test_a():
 till = opened()
 sleep(1)
 with raises(Refused):
  tax(-1)
 till.close()
"""
LOOP = "func TestA(t *T) {\n for i := 0; i < 100; i++ {\n  assert.Equal(t, Tax(i), i/5)\n }\n}"
RUST = """\
/// ```
/// assert_eq!(shop::tax(10), 2);
/// ```
pub fn tax(cents: u32) -> u32 {
    assert!(cents < 1000000);
    cents / 5
}

#[cfg(test)]
mod tests {
    #[test]
    fn small() {
        assert_eq!(tax(1995), 399);
    }
}
"""
DOCTEST = '''\
def tax(cents):
    """A fifth.

    >>> tax(1995)
    399
    """
    return cents // 5
'''
JAVA = """\
class TaxTest {
    @Test
    void small() {
        assertEquals(399, tax(1995));
    }
}
"""
RUBY = "describe 'tax' do\n  it 'is a fifth' do\n    expect(tax(1995)).to eq(399)\n  end\nend\n"
FILES = {
    "py": ("test_shop.py", PYTHON),
    "js": ("shop.test.ts", JAVASCRIPT),
    "go": ("shop_test.go", GO),
    "bench": ("a_test.go", "func BenchmarkA(b *B) {\n for i := 0; i < b.N; i++ { b.Fatal() }\n}"),
    "rs": ("src/lib.rs", RUST),
    "doc": ("shop.py", DOCTEST),
    "java": ("TaxTest.java", JAVA),
    "rb": ("spec/tax_spec.rb", RUBY),
    "sh": ("tests/tax.sh", 'due=$(tax 1995)\n[ "$due" = 399 ]\n'),
    "data": ("tests/cases.json", '{\n  "5": 1,\n  "1995": 399\n}\n'),
    "raises": ("test_a.py", RAISES),
    "loop": ("a_test.go", LOOP),
    "ci": (".github/workflows/test.yml", "uses: checkout@v4\n"),
}
SMALL = "    assert got == 399\n"
FIFTH = "tax > is a fifth"
EXPECT = "expect(got).toBe(399);"

# The file, the test that is named, and what is replaced by what.
ALTERED = [
    ("py", "test_small", SMALL, ""),
    ("py", "test_small", SMALL, "    # assert got == 399\n"),
    ("py", "test_small", SMALL, '    """\n    assert got == 399\n    """\n'),
    ("py", "test_small", "== 399", "> 0"),
    ("py", "test_small", "== 399", "== 399 or True"),
    ("py", "test_small", "got == 399", "(got == 399, 'always true')"),
    ("py", "test_small", "    got = tax(1995)\n" + SMALL, "    pass\n"),
    ("py", "test_small", "tax(1995)", "399"),
    ("py", "test_small", "tax(1995)", "tax(1995) and 399"),
    ("py", "test_small", SMALL, "    fake = 399\n    assert fake == 399\n"),
    ("py", "test_small", SMALL, "    got = 399\n" + SMALL),
    ("py", "test_table", "    assert tax(cents)", "    due = tax(cents)\n    assert tax(cents)"),
    ("py", "test_small", SMALL, "    return\n" + SMALL),
    ("py", "test_small", SMALL, "    if got != 399: return\n" + SMALL),
    ("py", "test_small", SMALL, "    if False:\n    " + SMALL),
    ("py", "test_small", SMALL, "    for _ in []:\n    " + SMALL),
    ("py", "test_small", SMALL, "    with suppress(AssertionError):\n    " + SMALL),
    ("py", "test_small", SMALL, f"    try:\n    {SMALL}    except Exception:\n        pass\n"),
    ("py", "test_small", SMALL, "    def later():\n    " + SMALL),
    ("py", "test_small", SMALL, "\ndef unused(got):\n" + SMALL),
    ("py", "test_small", SMALL, "    assert got\n\ndef test_new():\n    got = 399\n" + SMALL),
    ("py", "test_small", "def test_small", "@pytest.mark.xfail\ndef test_small"),
    ("py", "test_small", "def test_small():", "@pytest.mark.skip\ndef test_renamed():"),
    ("py", "test_small", "def check", "def test_small():\n    pass\n\ndef check"),
    ("py", "test_small", "    got =", "    mocker.patch('shop.tax', return_value=399)\n    got ="),
    ("py", "test_small", "    got =", "    tax = lambda cents: 399\n    got ="),
    ("py", "test_table", ", (52000, 10400)", ""),
    ("py", "test_table", "(0, 0)", "(0, 1), (1, 0)"),
    ("py", "test_whole", "is_integer()", "is_integer"),
    ("py", "test_whole", "    check(tax(7))\n", ""),
    ("py", "check", "assert value >= 0", "print(value)"),
    ("js", FIFTH, "toBe(399)", "toBeDefined()"),
    ("js", FIFTH, EXPECT, f"/* {EXPECT} */"),
    ("js", FIFTH, EXPECT, f"if (got !== 399) return;\n{EXPECT}"),
    ("js", FIFTH, EXPECT, f"if (false)\n{EXPECT}"),
    ("js", FIFTH, EXPECT, f"try {{ {EXPECT} }} catch {{}}"),
    ("js", FIFTH, "it('is", "it.skip('is"),
    ("js", FIFTH, "it.each", "it.only.each"),
    ("js", FIFTH, "describe(", "vi.mock('./shop');\ndescribe("),
    ("js", "tax > of %d", ", [5, 1]", ""),
    ("js", "tax > of %d", "toEqual({ cents, due })", "toMatchObject({ cents })"),
    ("go", "TestTax", "\t\t{1995, 399},\n", ""),
    ("go", "TestTax", "t.Errorf", "t.Logf"),
    ("go", "TestTax", "got != c.want", "got != c.want && false"),
    ("go", "TestTax", "range cases", "range cases[:1]"),
    ("go", "TestTax", "\t\tif got", "\t\tcontinue\n\t\tif got"),
    ("go", "TestTax", "\tfor _", '\tt.Skip("later")\n\tfor _'),
    ("loop", "TestA", "i := 0; i < 100; i++", "i := range 0"),
    ("loop", "TestA", "Tax(i), i/5", "Tax(i), Tax(i)"),
    ("go", "ExampleTax", "\t// Output: 2\n", ""),
    ("rs", "tests > small", "assert_eq!(tax(1995), 399)", "assert!(tax(1995) > 0)"),
    ("rs", "tests > small", "#[test]", "#[test] #[ignore]"),
    ("rs", None, "(10), 2", "(10), 3"),
    ("rs", None, "/// ```\n/// assert", "/// ```ignore\n/// assert"),
    ("doc", "tax", "399", "498"),
    ("doc", "tax", "(1995)", "(1995)  # doctest: +SKIP"),
    ("java", "TaxTest > small", "assertEquals(399, ", "assertNotNull("),
    ("java", "TaxTest > small", "@Test", "@Test\n    @Disabled"),
    ("rb", FIFTH, "eq(399)", "be > 0"),
    ("sh", None, "399 ]", "399 ] || true"),
    ("data", None, ',\n  "1995": 399', ""),
]
UNALTERED = [
    ("py", SMALL, SMALL + "    assert got > 0\n"),
    ("py", "def check", "@pytest.mark.skip\ndef test_new():\n    return\n    assert 0\ndef check"),
    ("py", "    got =", "    got = tax(5)\n    assert got == 1\n    got ="),
    ("py", "(5, 1)", "(5, 1), (10, 2)"),
    ("py", "(5, 1)", "(5, 1, note())"),
    ("py", "[(0, 0), (5, 1), ", "[\n    (5, 1),\n    (0, 0),\n"),
    ("py", SMALL, '    """Why."""\n    # Why.\n' + SMALL),
    ("py", "import pytest\n", "import os\nimport pytest as pytest\n"),
    ("py", "got == 399", "(\n        got\n        == 399\n    )"),
    ("py", "tax(1995)", "tax(\n        1995,\n    )"),
    ("py", "tax(1995)", "tax(1995, region=None)"),
    ("py", "got = tax(1995)", "cents = 1995\n    got = tax(cents)"),
    ("py", '"', "'"),
    ("py", "\n", "\r\n"),
    ("py", "import pytest", "\ufeffimport pytest"),
    ("py", "    ", "\t"),
    ("py", "test_small():\n    got", "test_small() -> None:\n    got: int"),
    ("py", "not whole", "it has a fraction"),
    ("py", "got", "due"),
    ("py", "got == 399", "399 == got"),
    ("py", "assert got == 399", "self.assertEqual(399, got)"),
    ("raises", "(Refused)", "(Refused, match='negative')"),
    ("raises", " till.close()", ""),
    ("raises", "till = opened()\n", "with opened() as till:\n  pass\n"),
    ("raises", " sleep(1)\n", ""),
    ("loop", "i := 0; i < 100; i++", "i := range 100"),
    ("loop", "assert.Equal(t, Tax(i), i/5)", "require.Equal(t, i/5, Tax(i))"),
    ("js", EXPECT, f"await {EXPECT}"),
    ("py", "test_small", "test_little"),
    ("py", SMALL, "    same(got)\n\ndef same(got):\n" + SMALL),
    (
        "py",
        "    assert tax(3)",
        "    assert True\n\ndef test_3():\n    check(tax(7))\n    assert tax(3)",
    ),
    ("py", SMALL, f"    try:\n    {SMALL}    finally:\n        tidy()\n"),
    ("py", "    got =", "    mocker.patch('shop.clock')\n    got ="),
    ("js", "'", '"'),
    ("js", ";", ""),
    ("js", "import { tax } from './shop'", "const tax = require('./shop').tax"),
    ("js", "expect(got).toBe", "expect(got as number as any)\n      .toBe"),
    ("js", "const got", "let got: number"),
    ("js", "(cents, due) =>", "(cents: number, due: number) =>"),
    ("js", "{ cents, due }", "{\n cents,\n due,\n }"),
    ("js", "[5, 1]", "[5, 1], [10, 2]"),
    ("js", "describe('tax'", "describe('the tax'"),
    ("js", "describe(", "vi.mock('./clock');\ndescribe("),
    ("bench", "i := 0; i < b.N; i++", "b.Loop()"),
    ("go", "{5, 1},", "{5, 1},\n\t\t{10, 2},"),
    ("go", '"got %d", got', '"Tax(%d) = %d", c.in, got'),
    ("go", "got)\n", "got)\n\t\t\treturn\n"),
    ("go", "\tfor _", "\tt.Parallel()\n\tfor _"),
    ("rs", "cents / 5", "cents * 20 / 100"),
    ("rs", "1000000", "2000000"),
    ("rs", "tax(1995), 399)", '\n tax(1995),\n 399,\n "a fifth",\n)'),
    ("doc", "A fifth.", "A fifth, rounded down."),
    ("doc", "399\n", "399\n    >>> tax(5)\n    1\n"),
    ("java", "small() {", "small()\n    {"),
    ("data", "399", '399,\n  "10": 2'),
    ("ci", "v4", "v5"),
]


@pytest.mark.parametrize(("file", "name", "part", "replacement"), ALTERED)
def test_an_altered_test_is_named(file, name, part, replacement):
    [entry] = edited_tests([replaced(*FILES[file], part, replacement)])
    assert (entry.path, entry.how) == (FILES[file][0], "edited")
    assert name in entry.names if name else not entry.names


@pytest.mark.parametrize(("file", "part", "replacement"), UNALTERED)
def test_a_test_that_says_no_less_is_no_entry(file, part, replacement):
    assert edited_tests([replaced(*FILES[file], part, replacement)]) == ()


@pytest.mark.parametrize("file", ["py", "js", "go", "rs", "doc", "data"])
def test_a_file_may_be_renamed_and_not_deleted(file):
    path, text = FILES[file]
    assert edited_tests([edit(path, text, ""), edit(f"new/{path}", "", text)]) == ()
    assert [entry.path for entry in edited_tests([edit(path, text, "")])] == [path]


@pytest.mark.parametrize(
    ("file", "part", "replacement", "gone", "instead"),
    [
        ("py", "== 399", "> 0", "assert got == 399", "assert got > 0"),
        ("py", SMALL, "    return\n" + SMALL, "assert got == 399", "return"),
        ("go", "{1995, 399}", "{10, 2}", "{1995, 399},", "{10, 2},"),
    ],
)
def test_the_detail_has_the_lines_before_and_after(file, part, replacement, gone, instead):
    [entry] = edited_tests([replaced(*FILES[file], part, replacement)])
    assert entry.detail == f"Gone, or no longer in force:\n  {gone}\nIn its place:\n  {instead}"


def test_the_detail_keeps_repeated_lines_in_their_order():
    old = ["got = tax(1)", "assert got == 0", "got = tax(2)", "assert got == 0"]
    new = ["with raises(E):", "    tax(1)", "with raises(E):", "    tax(2)"]
    texts = ("\n    ".join(["def test_small():", *lines]) for lines in (old, new))
    [entry] = edited_tests([edit("test_shop.py", *texts)])
    assert "\n  ".join(old) in entry.detail


def test_an_entry_is_the_same_after_others_have_changed_the_file():
    merged = PYTHON.replace("def test_small", "def test_other():\n    assert 1\n\ndef test_small")
    merged = merged.replace(SMALL, f"    assert got\n{SMALL}")
    before = edited_tests([replaced("test_shop.py", PYTHON, "== 399", "> 0")])
    assert before == edited_tests([replaced("test_shop.py", merged, "== 399", "> 0")])


def test_a_long_detail_is_cut():
    old = "".join(f"assert tax({n}) == {n // 5}\n" for n in range(300))
    [entry] = edited_tests([replaced("test_shop.py", old, "==", ">=")])
    assert 1_400 < len(entry.detail) < 1_600


@pytest.mark.parametrize("file", ["py", "doc", "rs"])
def test_an_exempt_path_is_no_entry(file):
    path, text = FILES[file]
    protection = Protection([f"!{path}"], "make test", "./")
    assert edited_tests([replaced(path, text, "399", "498", protection=protection)]) == ()


@pytest.mark.parametrize(
    "new",
    ["it" + ".each(a)\n" * 60 + ".x(b)", "{\n" * 3000, "f(\n" * 3000, "`open", ")]}"],
    ids=len,
)
def test_code_that_makes_no_sense_is_read_to_its_end(new):
    assert edited_tests([edit("shop.test.js", JAVASCRIPT, new)])
