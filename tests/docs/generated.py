"""The parts of the reference that are made from the code."""

import ast
import re

import click

from creche import _cli
from creche._runtime.library import listings

_PART = re.compile(r"(?s)(<!-- generated: (.*?) -->\n).*?(<!-- end -->)")
_TYPES = {
    "bool": "`true` or `false`",
    "str": "text",
    "int": "a number",
    "list[str]": "a list",
    "str | dict[str, str]": "text, or an object",
}


def with_current_parts(text, workspace):
    """The text of a page, with each generated part made afresh."""
    parts = {f"inputs of {listing.name}": _inputs(listing) for listing in listings(workspace)}
    parts["commands"] = _commands()
    return _PART.sub(lambda part: f"{part[1]}\n{parts[part[2]]}\n\n{part[3]}", text)


def _inputs(listing):
    rows = ["| Input | Takes | Default | Meaning |", "|---|---|---|---|"]
    for line in listing.inputs:
        declaration, _, meaning = line.partition("  # ")
        assert meaning, f"`{line}` in {listing.path} needs a comment, which the manual prints"
        [field] = ast.parse(declaration).body
        rows.append(f"| `{field.target.id}` | {_type(field)} | {_default(field)} | {meaning} |")
    return "\n".join(rows)


def _type(field):
    annotation = ast.unparse(field.annotation).removesuffix(" | None")
    if annotation.startswith("Literal"):
        choices = ast.literal_eval(annotation.removeprefix("Literal"))
        return " or ".join(f"`{choice}`" for choice in choices)
    return _TYPES[annotation]


def _default(field):
    if field.value is None:
        return "required"
    default = ast.literal_eval(field.value)
    if isinstance(default, bool):
        default = str(default).lower()
    return "" if default in (None, []) else f"`{default}`"


def _commands():
    settings = _cli._creche.context_settings
    root = click.Context(_cli._creche, info_name="creche", terminal_width=100, **settings)
    groups = _cli._GROUPS | {"Plumbing": _cli._PLUMBING}
    index, sections = ["| Group | Commands |", "|---|---|"], []
    for title, names in groups.items():
        links = ", ".join(f"[`{name}`](#creche-{name})" for name in names)
        index.append(f"| {title} | {links} |")
        sections.append(f"## {title}")
        if names is _cli._PLUMBING:
            sections.append("Hosts and scripts run these, so `creche --help` leaves them out.")
        sections += [section for name in names for section in _helps(_cli._creche, name, root)]
    return "\n\n".join(["\n".join(index), *sections])


def _helps(group, name, parent):
    """The section of a command, and those of the commands under it."""
    command = group.get_command(parent, name)
    context = click.Context(command, parent, name)
    yield f"### {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for inner in getattr(command, "commands", ()):
        yield from _helps(command, inner, context)
