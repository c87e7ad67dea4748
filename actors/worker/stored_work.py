"""Puts the text of `creche.work` in each bundle that imports it.

That package words prompts, and a prompt is in its task's fingerprint. With its own copy, a run
asks for the same under every later release.
"""

import ast
import functools
from pathlib import Path

from msgspec.structs import replace

from creche.protocol.journal.events import Source
from creche.protocol.process.tracebacks import INSTALLED_WORK, STORED_WORK

PACKAGE = "creche.work"


def with_work(source: Source) -> Source:
    """The bundle, with the package as it is installed now if any of its files imports that."""
    if not any(map(_imports_work, source.files.values())):
        return source
    files = sorted(Path(INSTALLED_WORK).rglob("*.py"))
    work = {
        f"{STORED_WORK}{file.relative_to(INSTALLED_WORK)}": file.read_text("utf-8")
        for file in files
    }
    return replace(source, work=work)


def is_work(module: str) -> bool:
    """Whether a module's name is the package's, or that of one inside it."""
    return module == PACKAGE or module.startswith(f"{PACKAGE}.")


@functools.lru_cache(maxsize=64)
def _imports_work(text: str) -> bool:
    if not ("creche" in text and "work" in text):  # Parsing is far slower.
        return False
    try:
        nodes = ast.walk(ast.parse(text))
    except (SyntaxError, ValueError):  # It fails if it is ever imported.
        return False
    return any(is_work(name) for node in nodes for name in _modules_named_by(node))


def _modules_named_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=str(module), names=aliases, level=0):
            return [f"{module}.{alias.name}" for alias in aliases]
        # The rest are for `importlib.import_module` and its like.
        case ast.Constant(value=str(name)) if name.replace(".", "_").isidentifier():
            return [f"creche{name}" if name.startswith(".") else name]
    return []
