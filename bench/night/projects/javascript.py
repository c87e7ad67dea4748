"""An npm workspace of two packages, with Prettier and TypeScript's checks of JavaScript."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from bench.night.projects.project import Project, writes
from bench.night.tickets import Ticket
from tests.conftest import NODE
from tests.machine import Machine

_TOOLS = {"prettier": "3.10.3", "typescript": "7.1.2"}
_ADDED = {"camelcase": "8.0.0", "escape-string-regexp": "5.0.0"}


def _json(**fields: object) -> str:
    return json.dumps(fields, indent=2) + "\n"


def _manifest(name: str, dependencies: dict[str, str]) -> str:
    return _json(
        name=f"@labels/{name}",
        version="1.0.0",
        type="module",
        exports="./index.js",
        scripts={"test": "node --test"},
        dependencies=dependencies,
    )


def _test(function: str, module: str, given: str, gives: str) -> str:
    return f"""\
        import assert from "node:assert";
        import test from "node:test";
        import {{ {function} }} from "./{module}.js";

        test("{function}", () => assert.equal({function}("{given}"), "{gives}"));
        """


_USES_WORDS = {"@labels/words": "1.0.0"}
_FILES = {
    ".gitignore": "node_modules/\n",
    "package.json": _json(
        name="labels",
        private=True,
        workspaces=["packages/*"],
        scripts={
            "format": "prettier --write packages",
            "format:check": "prettier --check packages",
            "typecheck": "tsc",
        },
        devDependencies=_TOOLS,
    ),
    "tsconfig.json": _json(
        compilerOptions={"checkJs": True, "noEmit": True, "strict": True, "module": "nodenext"},
        exclude=["**/*.test.js"],
    ),
    "packages/words/package.json": _manifest("words", {}),
    "packages/words/index.js": """\
        /** @param {string} text */
        export const loud = (text) => text.toUpperCase();
        """,
    "packages/words/index.test.js": _test("loud", "index", "a", "A"),
    "packages/table/package.json": _manifest("table", _USES_WORDS),
    "packages/table/index.js": """\
        import { loud } from "@labels/words";

        /** @param {string} name */
        export const heading = (name) => `| ${loud(name)} |`;
        """,
    "packages/table/index.test.js": _test("heading", "index", "a", "| A |"),
}

# Both are badly formatted, and both change the lock file. The second has no types.
_CAMEL = {
    "packages/words/package.json": _manifest("words", {"camelcase": _ADDED["camelcase"]}),
    "packages/words/camel.js": """\
        import camelCase from 'camelcase'
        /** @param {string} text */
        export const camel=text=>camelCase( text )
        """,
    "packages/words/camel.test.js": _test("camel", "camel", "a-b", "aB"),
}
_ESCAPER = {"escape-string-regexp": _ADDED["escape-string-regexp"]}
_PATTERN = {
    "packages/table/package.json": _manifest("table", _USES_WORDS | _ESCAPER),
    "packages/table/pattern.js": """\
        import escape from 'escape-string-regexp'
        // TYPES
        export const pattern=name=>'^'+escape( name )
        """,
    "packages/table/pattern.test.js": _test("pattern", "pattern", "a", "^a"),
}
_TICKETS = [
    Ticket("T1", "Add camel case", writes(_CAMEL)),
    Ticket(
        "T2",
        "Add a pattern for headings",
        writes(_PATTERN),
        fix="sed -i 's|// TYPES|/** @param {string} name */|' packages/table/pattern.js",
    ),
]


def _fetch(folder: Path) -> None:
    """Fill a cache, and write the settings with which npm finds the packages there."""
    env = os.environ | {"PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}"}
    (folder / "package.json").write_text(_json(dependencies=_TOOLS | _ADDED))
    install = ["npm", "install", "--silent", "--no-audit", "--cache", folder / "cache"]
    subprocess.run(install, cwd=folder, env=env, check=True)
    registry = subprocess.check_output(["npm", "config", "get", "registry"], env=env, text=True)
    (folder / "npmrc").write_text(f"offline=true\naudit=false\nregistry={registry}")


def _equip(machine: Machine, folder: Path) -> None:
    shutil.move(folder / "cache", machine.home / ".npm")
    shutil.move(folder / "npmrc", machine.home / ".npmrc")
    (machine.bin / "npm").symlink_to(NODE.with_name("npm"))


JAVASCRIPT = Project(
    files=_FILES,
    tickets=_TICKETS,
    fetch=_fetch,
    equip=_equip,
    install="npm install",
    gates="npm ci; npm test --workspaces; npm run format:check; npm run typecheck",
    lock_file="package-lock.json",
    added=tuple(_ADDED),
    refused_by={"T2": "implicitly has an 'any' type"},
)
