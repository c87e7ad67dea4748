"""Finds what a process does that may give another result when it is replayed."""

import ast
from collections.abc import Iterator

from creche._authoring.lint.code import CodeFile, replayed_in
from creche._authoring.lint.findings import LineFault
from creche.actors.worker import data

# Each remedy, with the beginnings of the dotted names that need it. `*.` stands for any object.
_REMEDIES = {
    "`await ctx.now()`": "time.time time.localtime time.gmtime time.ctime "
    "time.monotonic time.perf_counter datetime.datetime.now "
    "datetime.datetime.utcnow datetime.datetime.today datetime.date.today",
    "`ctx.random`": "random. secrets. uuid.uuid1 uuid.uuid4 os.urandom",
    "`ctx.sleep`": "time.sleep asyncio.sleep trio.sleep anyio.sleep",
    "`ctx.parallel` or `ctx.race`": "asyncio. trio. anyio.",
    "`ctx.task(Shell(...))`": "subprocess. os.system os.popen",
    "`ctx.step`": "open() input() os.getenv os.environ. os.getpid os.listdir os.walk os.scandir "
    "os.remove os.mkdir os.makedirs os.path.exists os.path.isfile os.path.isdir glob.glob shutil. "
    "tempfile. requests. httpx. urllib.request. socket. *.read_text() *.read_bytes() "
    "*.write_text() *.write_bytes() *.iterdir() *.glob() *.rglob() *.exists() *.is_file()",
}


def findings(file: CodeFile, left_out: data.LeftOut) -> Iterator[LineFault]:
    """`left_out` has the file's reads beside itself, each with what the bundle lacks for it."""
    for node, _ in file.replayed_nodes():
        yield from _at(node, file, left_out)
    # Constants are computed again when a run is recovered, which matters only if they then differ.
    for node in _nodes_of_constants(file):
        for finding in _at(node, file, left_out):
            yield finding._replace(severity="warning")


def _nodes_of_constants(file: CodeFile) -> Iterator[ast.AST]:
    """The nodes of the assignments at the top level of the process's own file."""
    if file.process:
        for statement in file.module.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                yield from replayed_in(statement, None)


def _at(node: ast.AST, file: CodeFile, left_out: data.LeftOut) -> Iterator[LineFault]:
    match node:
        case ast.Subscript(owner) if file.full_name(owner) == "os.environ":
            yield from _look_up(node, owner, ["os.environ."])
        case ast.Call() if data.position(node) in left_out:
            if lack := left_out[data.position(node)]:
                message = f"{lack}, so the bundle lacks it: read it in a `ctx.step`"
                yield LineFault(node.lineno, message)
        case ast.Call(function):
            name = file.full_name(function)
            is_seeded = name == "random.Random" and node.args
            if name in file.functions or is_seeded:
                return
            spellings = [f"{name}()"] if name else []
            if isinstance(function, ast.Attribute):
                spellings.append(f"*.{function.attr}()")
            yield from _look_up(node, function, spellings)


def _look_up(node: ast.expr, used: ast.expr, spellings: list[str]) -> Iterator[LineFault]:
    """A finding with the first remedy that `_REMEDIES` has for one of the spellings of `used`."""
    for remedy, names in _REMEDIES.items():
        if any(spelling.startswith(tuple(names.split())) for spelling in spellings):
            message = f"`{ast.unparse(used)}` is not deterministic on replay: use {remedy}"
            yield LineFault(node.lineno, message)
            return
