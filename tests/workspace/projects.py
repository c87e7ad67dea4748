"""Tiny projects with one bug: `add` subtracts. Of their two tests, `two_and_three` finds it."""

import os
import shutil
import subprocess
import textwrap
from typing import NamedTuple

import msgspec

from creche import CheckResult, Shell
from tests.conftest import RUNNERS, missing


class Project(NamedTuple):
    check: str
    source: str
    files: dict[str, str]
    tools: tuple[str, ...] = ()

    @property
    def fix(self):
        return f"sed -i 's/a - b/a + b/' {self.source};"

    def having(self, files, check=None):
        """The same project, with more files or another check."""
        return self._replace(files=self.files | files, check=check or self.check)

    def create(self, machine, sh):
        """Make its repository. Scripts then find its source file in $SOURCE."""
        machine.env["SOURCE"] = self.source
        runners = [RUNNERS / folder for folder in ("go/bin", "node_modules/.bin", "python/bin")]
        path = os.pathsep.join([*map(str, runners), os.environ["PATH"], machine.env["PATH"]])
        for tool in self.tools:
            if not (found := shutil.which(tool, path=path)):
                missing(tool, "install it as .ci/run does")
            if tool == "cargo":  # Rustup would look for its toolchains in the scratch home.
                sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
                machine.env["PATH"] += f":{sysroot.strip()}/bin"
            else:
                (machine.bin / tool).symlink_to(found)
        machine.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "NO_UPDATE_NOTIFIER": "1"}
        machine.env |= {"GOCACHE": str(RUNNERS / "go-cache"), "CGO_ENABLED": "0"}
        for name, text in self.files.items():
            machine.write(name, textwrap.dedent(text).lstrip())
        sh("git init -q; git add .; git commit -qm First")


PYTEST = Project(
    "python -m pytest -q",
    "calc.py",
    {
        ".gitignore": "__pycache__/\n.venv/\n",
        "pyproject.toml": """
            [project]
            name = "calc"
            version = "1.0.0"
            dependencies = []

            [tool.pytest.ini_options]
            """,
        "calc.py": "def add(a, b):\n    return a - b\n",
        "ci/verify": "python -m pytest -q\n",
        "tests/data/sum.txt": "5\n",
        "tests/test_zero.py": "from calc import add\ndef test_zero(): assert add(1, 0) == 1\n",
        "tests/test_add.py": """
            from pathlib import Path
            from calc import add

            def test_two_and_three():
                assert add(2, 3) == int(Path("tests/data/sum.txt").read_text())
            """,
    },
)
SCRIPT = PYTEST._replace(check="sh ci/verify")

_NODE_TEST = """
    const test = require("node:test"), assert = require("node:assert");
    const { add } = require("%s");
    test("%s", () => assert.equal(%s));
    """
NODE = Project(
    "node --test",
    "calc.js",
    {
        ".gitignore": "node_modules/\n",
        "package.json": '{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}',
        "calc.js": "exports.add = (a, b) => a - b;\n",
        "test/zero.js": _NODE_TEST % ("../calc", "zero", "add(1, 0), 1"),
        "calc-test.cjs": _NODE_TEST % ("./calc", "two_and_three", "add(2, 3), 5"),
    },
    ("node",),
)
NPM = NODE._replace(check="npm test", tools=("node", "npm"))

CARGO = Project(
    "cargo test --offline --locked --tests",
    "src/lib.rs",
    {
        ".gitignore": "target/\n",
        "Cargo.toml": """
            [package]
            name = "calc"
            version = "1.0.0"
            edition = "2021"

            [lib]
            test = false
            """,
        "Cargo.lock": 'version = 3\n\n[[package]]\nname = "calc"\nversion = "1.0.0"\n',
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
        "tests/sum.txt": "5",
        "tests/add.rs": """
            #[test] fn zero() { assert_eq!(calc::add(1, 0), 1); }
            #[test] fn two_and_three() {
                let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sum.txt");
                assert_eq!(calc::add(2, 3).to_string(), std::fs::read_to_string(file).unwrap());
            }
            """,
    },
    ("cargo",),
)

RAKE = Project(
    "rake test",
    "lib/calc.rb",
    {
        "Rakefile": """
            require "rake/testtask"
            Rake::TestTask.new { |t| t.pattern = "test/*_test.rb" }
            """,
        "lib/calc.rb": "def add(a, b)\n  a - b\nend\n",
        "test/helper.rb": 'require "minitest/autorun"\nrequire "calc"\n',
        "test/add_test.rb": """
            require_relative "helper"
            class AddTest < Minitest::Test
              def test_zero; assert_equal 1, add(1, 0); end
              def test_two_and_three; assert_equal 5, add(2, 3); end
            end
            """,
    },
    ("ruby", "rake"),
)

RUFF = Project(
    "ruff check --no-cache",
    "dependencies.py",
    {
        "pyproject.toml": '[tool.ruff.lint]\nselect = ["F401"]\n',
        "dependencies.py": "import two_and_three\n",
    },
    ("ruff",),
)


async def checked(start, work, command, folder=".", **options):
    """The check's result, after the script `work` has done an agent's part."""

    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        await ctx.task(Shell(["sh", "-ec", work], check=True))
        return await ctx.check(command, since=before, **options)

    return msgspec.convert(await (await start(process, folder)).result(), CheckResult)
