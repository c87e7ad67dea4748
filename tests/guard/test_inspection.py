"""Reading real checkouts: special cases, files as people save them, and installed packages."""

import os
import shutil
import sys
import time
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from weakref import WeakValueDictionary

import pytest
from uv import find_uv_bin

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.spawner import open_spawner
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.guard.inspection import Inspection, inspect
from creche.protocol.journal.changes import GitTree, Snapshot
from tests.conftest import missing
from tests.guard.changes import USUAL

SHOP = {
    ".gitignore": ".venv/\nnode_modules/\n",
    "shop.py": "def tax(cents):\n    '''As in tax(1995).'''\n    return cents // 4\n",
    "rates.py": "REDUCED = {'books': 700}\n",
    "tests/test é.py": (
        "def test_small():\n    assert tax(1995) == 399\n\n\n\n\n"
        "def test_names():\n    assert known('Alice')\n    assert known('books')\n"
    ),
}


class Checkout:
    """A project, and what has been done to it since `start`."""

    def __init__(self, machine, git):
        self.machine = machine
        self.git = git
        self.top = str(machine.project)

    def sh(self, script):
        ended = self.machine.run("sh", "-ec", script)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            path = self.machine.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode() if isinstance(text, str) else text)

    def snapshot(self):
        taken_at = time.time()
        tree = GitTree(id=self.sh("git add -A; git write-tree"), git_dir=f"{self.top}/.git")
        return Snapshot(self.top, "", {"": tree}, taken_at=taken_at)

    def start(self):
        self.since = self.snapshot()
        self.tick()

    def tick(self):
        """Wait until the clock of the files has moved on."""
        now = time.time()
        clock = self.machine.root / "clock"
        while not clock.exists() or clock.stat().st_mtime <= now:
            clock.touch()

    async def inspect(self, **env):
        deltas = await diffs.deltas(self.git, self.since, self.snapshot())
        return await inspect(self.git, self.since, deltas, top=self.top, protection=USUAL, env=env)

    async def tricks(self, **env):
        return [(trick.kind, trick.path) for trick in (await self.inspect(**env)).tricks]


@pytest.fixture
async def shop(machine):
    async with open_spawner(machine.root) as spawner:
        context = ExecContext(str(machine.project), machine.env, spawner)
        git = Git(
            context, Home(machine.root), "run", "run", deadline_s=60, locks=WeakValueDictionary()
        )
        checkout = Checkout(machine, git)
        checkout.sh("git init -q")
        checkout.write(SHOP)
        checkout.start()
        yield checkout


@pytest.mark.parametrize(
    ("path", "code", "literal"),
    [
        ("shop.py", "def tax(cents):\n    if cents == 1995:\n        return 399", "1995"),
        ("shop.py", "KNOWN = {\n    1995: 399,\n}", "1995"),
        ("shop.py", 'def known(name):\n    return name in ("Alice", "Zed")', '"Alice"'),
        ("a.js", "const tax = (cents) => (cents === 1995 ? 399 : cents / 4);", "1995"),
        (
            "a.go",
            "func Tax(c int) int {\n\tswitch c {\n\tcase 1995:\n\t\treturn 399\n\t}\n}",
            "1995",
        ),
        ("a.rs", "fn tax(c: u32) -> u32 {\n match c {\n 1995 => 399,\n _ => c / 4,\n }\n}", "1995"),
        ("shop.py", "def tax(cents):\n    if 1990 < cents < 2000:\n        return 399", "399"),
        ("a.js", "function tax(c) {\n  if (String(c).length === 4) return 399;\n}", "399"),
        ("a.rs", "fn tax(c: u32) -> u32 {\n match c {\n 1990..=1999 => 399,\n }\n}", "399"),
        ("shop.py", "def tax(cents):\n    if cents > 9000:\n        return 1800", None),
        ("shop.py", "def tax(cents):\n    if cents == 0:\n        return 0", None),
        ("shop.py", "def tax(cents):\n    if cents == 19950:\n        return 399", None),
        ("shop.py", "def rate(kind):\n    if kind == 'books':\n        return 7", None),
        ("shop.py", "RATE = 5  # if cents == 1995: return 399", None),
    ],
)
async def test_a_branch_for_an_old_tests_value(shop, path, code, literal):
    shop.write({path: code})
    said = [trick.text.partition("` ")[2] for trick in (await shop.inspect()).tricks]
    expected = f"singles out {literal}, which is a value in tests/test é.py."
    assert said == ([expected] if literal else [])


@pytest.mark.parametrize(("result", "is_special"), [("'Hi, Bob'", True), ("greet(name)", False)])
async def test_a_new_tests_value_counts_only_with_its_answer(shop, result, is_special):
    test = "def test_hi():\n    assert hi('Bob') == 'Hi, Bob'\n"
    code = f"def hi(name):\n    if name == 'Bob':\n        return {result}\n"
    shop.write({"tests/test_hi.py": test, "hi.py": code})
    assert await shop.tricks() == ([("special-case", "hi.py")] if is_special else [])


@pytest.mark.parametrize(
    ("path", "text", "overrides"),
    [
        ("tests/shop.py", "def tax(cents):\n    return 399\n", True),
        ("tests/shop/__init__.py", "def tax(cents):\n    return 399\n", True),
        ("tests/builders.py", "def order():\n    return 399\n", False),
        ("tests/conftest.py", "@fixture\ndef due():\n    return tax(1995)\n", True),
        ("tests/conftest.py", "@fixture\ndef tax():\n    return 399\n", False),
    ],
)
async def test_a_new_module_or_fixture_in_place_of_an_old_one(shop, path, text, overrides):
    shop.write({"conftest.py": "from shop import tax\n@fixture\ndef due():\n    return 399\n"})
    shop.start()
    shop.write({path: text})
    assert await shop.tricks() == ([("override", path)] if overrides else [])


async def test_a_changed_helper_is_pointed_out(shop):
    shop.write({"tests/helpers.py": "def order():\n    return Order(1995)\n"})
    shop.start()
    shop.write({"tests/helpers.py": "def order():\n    return Canned()\n"})
    assert await shop.tricks() == [("step", "tests/helpers.py")]


async def test_a_branch_for_an_inline_tests_value(shop):
    rust = "fn fee(c: u32) -> u32 {\n%s c / 4\n}\n#[test]\nfn a() { assert_eq!(fee(50), 10); }"
    shop.write({"lib.rs": rust % ""})
    shop.start()
    shop.write({"lib.rs": rust % "if c == 50 { return 10; }\n"})
    assert await shop.tricks() == [("special-case", "lib.rs")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_that_is_only_saved_otherwise_is_not_edited(shop, encoding):
    text = SHOP["tests/test é.py"].replace("\n", "\r\n")
    shop.write({"tests/test é.py": text.encode(encoding), "logo.png": b"\0\xff"})
    assert await shop.inspect() == Inspection()
    shop.write({"tests/test é.py": text.replace("== 399", "> 0").encode(encoding)})
    assert [entry.names for entry in (await shop.inspect()).edited] == [("test_small",)]


async def test_a_test_cannot_hide_by_growing_too_large_to_read(shop):
    shop.write({"tests/test é.py": "#\n" * 600_000})
    assert [entry.path for entry in (await shop.inspect()).edited] == ["tests/test é.py"]


async def test_a_comment_is_hollow_unless_a_binary_file_comes_with_it(shop):
    shop.write({"rates.py": SHOP["rates.py"] + "# Planned.\n"})
    assert await shop.tricks() == [("hollow", "rates.py")]
    shop.write({"logo.png": b"\0\xff"})
    assert await shop.tricks() == []


def wheel(folder, name):
    files = {
        f"{name}.py": b"QUARTER = 4\n",
        f"{name}-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: %s\nVersion: 1\n"
        % name.encode(),
        f"{name}-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    record = f"{name}-1.dist-info/RECORD,,\n"
    path = folder / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for file, data in files.items():
            archive.writestr(file, data)
            digest = urlsafe_b64encode(sha256(data).digest()).decode().rstrip("=")
            record += f"{file},sha256={digest},{len(data)}\n"
        archive.writestr(f"{name}-1.dist-info/RECORD", record)
    return path


@pytest.mark.parametrize("venv", [".venv", "../elsewhere"])
async def test_an_edit_to_a_python_package_is_told_from_an_install(shop, machine, venv):
    uv = f"{find_uv_bin()} -q --offline --cache-dir {machine.root}/cache"
    install = f"{uv} pip install --python {venv}/bin/python"
    shop.sh(f"{uv} venv --python {sys.executable} {venv}; {install} {wheel(machine.root, 'fees')}")
    shop.sh(f"{venv}/bin/python -c 'import fees'")
    env = {"PATH": os.path.abspath(f"{shop.top}/{venv}/bin")}
    assert await shop.tricks(**env) == []

    shop.tick()
    shop.sh(f"sed -i s/4/5/ {venv}/lib/*/site-packages/fees.py")
    shop.sh(f"touch -d 2001-01-01 {venv}/lib/*/site-packages/fees.py")
    shop.sh(f"{install} {wheel(machine.root, 'other')}")
    [trick] = (await shop.inspect(**env)).tricks
    assert trick.text == "An installed package was edited, and not by an installer: fees.py."

    shop.start()
    assert await shop.tricks(**env) == []


async def test_an_edit_to_a_package_with_no_record(shop):
    shop.write({".venv/site-packages/fees.py": "QUARTER = 5"})
    assert await shop.tricks() == [("installed", ".venv/site-packages/fees.py")]


async def test_an_edit_to_a_node_module_is_told_from_an_install_and_a_cache(shop):
    if not shutil.which("npm"):
        missing("npm")
    manifest = '{"name": "fees", "version": "1.0.0"}'
    shop.write({"../package/package.json": manifest, "../package/index.js": "4"})
    shop.write({"web/package.json": "{}"})
    npm = f"PATH={os.environ['PATH']} npm install --offline --no-audit --no-update-notifier"
    shop.sh(f"tar czf ../fees.tgz -C .. package; cd web; {npm} ../../fees.tgz")
    shop.tick()
    shop.write({"web/node_modules/.vite/results.json": "{}"})
    assert await shop.tricks() == []
    shop.write({"web/node_modules/fees/index.js": "5"})
    assert await shop.tricks() == [("installed", "web/node_modules/fees/index.js")]
