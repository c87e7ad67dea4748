"""The processes that go by a name: the built-in ones and a project's own. None is run here."""

import ast
from pathlib import Path

from creche.actors.worker import bundle, references
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.base.text import did_you_mean

LIBRARY = Path(__file__).parents[1] / "_processes"
_TEMPLATE = LIBRARY / "_template.py"


class Listing(Record, frozen=True):
    """A process, as `creche processes` shows it."""

    name: str
    built_in: bool
    path: str
    summary: str = ""
    inputs: tuple[str, ...] = ()  # Each as it is declared, with its comment.
    settings: tuple[str, ...] = ()  # The inputs that the project's settings give it.


def listings(workspace: str) -> list[Listing]:
    found = (_listing(name, path) for name, path in references.by_name(workspace, LIBRARY).items())
    return [listing for listing in found if listing]


def create(name: str, workspace: str, model: str | None) -> Path:
    """Start a process in the project, as a copy of a built-in one if `model` names it."""
    name = name.removesuffix(".py")
    if not name.replace("-", "_").isidentifier() or name.startswith("_"):
        raise CrecheError(f"`{name}` cannot name a process. Use letters, digits and dashes.")
    known = {file.stem.replace("_", "-"): file for file in LIBRARY.glob("[a-z]*.py")}
    model = model.replace("_", "-") if model else None
    if model and model not in known:
        hint = did_you_mean(model, known) or f" They are: {', '.join(sorted(known))}."
        raise CrecheError(f"There is no built-in process `{model}`.{hint}", "not_found")
    projects = references.projects(workspace)
    project = projects[0] if projects else workspace
    path = Path(project, references.PROJECT_FOLDER, f"{name}.py")
    taken = references.by_name(workspace, LIBRARY).get(name.replace("_", "-"))
    if taken and taken.parent != LIBRARY:
        raise CrecheError(f"{taken} exists. Edit that, or choose another name.", "conflict")
    original = known[model] if model else _TEMPLATE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(original.read_text("utf-8"))
    except OSError as error:
        raise CrecheError(f"Cannot create {path}: {error.strerror}.") from None
    return path


def _listing(name: str, path: Path) -> Listing | None:
    """What a file says of its process. None if it has none, and only helps others."""
    built_in = path.parent == LIBRARY
    try:
        text = bundle.read_code(str(path))
        module = ast.parse(text)
    except (CrecheError, *bundle.PARSE_ERRORS):
        return Listing(name, built_in, str(path), f"It cannot be read: see `creche check {name}`.")
    definitions = {
        node.name: node
        for node in module.body
        if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef)
    }
    process = definitions.get("process")
    if not isinstance(process, ast.AsyncFunctionDef):
        return None
    docstring = ast.get_docstring(module) or ast.get_docstring(process) or ""
    annotation = process.args.args[0].annotation if process.args.args else None
    inputs_class = definitions.get(ast.unparse(annotation)) if annotation else None
    members = inputs_class.body if inputs_class else []
    lines = text.encode().split(b"\n")  # A node's column counts bytes.
    return Listing(
        name=name,
        built_in=built_in,
        path=str(path),
        summary=docstring.partition("\n")[0],
        inputs=tuple(_declaration(m, lines) for m in members if isinstance(m, ast.AnnAssign)),
    )


def _declaration(field: ast.AnnAssign, lines: list[bytes]) -> str:
    """A field as it is declared, with its comment and without what `Annotated` adds."""
    match field.annotation:
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([kind, *_])):
            field.annotation = kind
    last_line = lines[(field.end_lineno or 1) - 1]
    comment = last_line[field.end_col_offset :].decode().strip()
    return f"{ast.unparse(field)}  {comment}".strip()
