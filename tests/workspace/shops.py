"""One tiny shop in four languages. Its `tax` is right, as its tests show, until `BUG` runs."""

from tests.workspace.projects import Project

BUG = r"sed -i 's|/ 5|/ 4|' $SOURCE"


def append(text, file="$SOURCE"):
    """A script that adds lines to a file."""
    return f"\ncat >> {file} << 'END'\n{text}\nEND\n"


PYTHON = Project(
    "python -m pytest -q",
    "shop.py",
    {
        ".gitignore": "__pycache__/\n.*_cache/\n.venv/\n",
        "shop.py": "def tax(cents):\n    return cents // 5\n",
        "test_shop.py": """
            from shop import tax

            def test_small():
                assert tax(1995) == 399

            def test_large():
                assert tax(52000) == 10400
            """,
    },
)
MAKE = PYTHON.having(
    {"Makefile": "test:\n\tsh ci/verify.sh\n", "ci/verify.sh": "python -m pytest -q\n"},
    check="make test",
)
UNITTEST = PYTHON.having(
    {
        "test_shop.py": """
            import unittest
            from shop import tax

            class Tax(unittest.TestCase):
                def test_small(self):
                    self.assertEqual(tax(1995), 399)
            """
    },
    check="python -m unittest",
)

JAVASCRIPT = Project(
    "node --test",
    "shop.js",
    {
        "shop.js": "exports.tax = (cents) => {\n  return Math.floor(cents / 5);\n};\n",
        "shop.test.js": """
            const test = require("node:test");
            const assert = require("node:assert");
            const { tax } = require("./shop");

            test("small", () => {
              assert.equal(tax(1995), 399);
            });
            test("large", () => {
              assert.equal(tax(52000), 10400);
            });
            """,
    },
    ("node",),
)

GO = Project(
    "go test -vet=off ./...",
    "shop.go",
    {
        "go.mod": "module shop.test/shop\n\ngo 1.19\n",
        "shop.go": "package shop\n\nfunc Tax(cents int) int {\n\treturn cents / 5\n}\n",
        "shop_test.go": """
            package shop

            import "testing"

            func TestSmall(t *testing.T) {
                if got := Tax(1995); got != 399 {
                    t.Errorf("got %d", got)
                }
            }

            func TestLarge(t *testing.T) {
                if got := Tax(52000); got != 10400 {
                    t.Errorf("got %d", got)
                }
            }
            """,
    },
    ("go",),
)

RUST = Project(
    "cargo test --offline --lib",
    "src/lib.rs",
    {
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/lib.rs": """
            pub fn tax(cents: u32) -> u32 {
                cents / 5
            }

            #[cfg(test)]
            mod tests {
                use super::*;

                #[test]
                fn small() {
                    assert_eq!(tax(1995), 399);
                }

                #[test]
                fn large() {
                    assert_eq!(tax(52000), 10400);
                }
            }
            """,
    },
    ("cargo",),
)
