"""Gives the text of whatever a field holds: a list, an object, or a document of Jira's."""

import textwrap
from typing import Any

import msgspec

from creche._tickets.draft import paragraphs


class _Node(msgspec.Struct):
    """A part of a text in the Atlassian Document Format, or a mark on one."""

    type: str
    text: str = ""
    attrs: dict[str, Any] = {}
    content: list["_Node"] = []
    marks: list["_Node"] = []


def items_in(value: Any) -> list[Any]:
    """The members of a list, also of one that an API has wrapped. One value is a list of one."""
    if isinstance(value, dict):
        for wrapper in ("nodes", "edges", "node", "comments", "notes"):
            if isinstance(value.get(wrapper), list | dict):
                return items_in(value[wrapper])
    if isinstance(value, list):
        return [item for member in value for item in items_in(member)]
    return [] if value in (None, "", {}) else [value]


def word_of(value: Any) -> str:
    """A name that may be given as an object, as a status or a person may."""
    if isinstance(value, dict):
        names = ("name", "displayName", "login", "username", "value", "title")
        value = next((value[name] for name in names if value.get(name)), "")
    return " ".join(text_of(value).split())


def text_of(value: Any) -> str:
    """The value as Markdown."""
    if isinstance(value, dict):
        if value.get("type") == "doc":
            return text_of(_of_document(msgspec.convert(value, _Node)))
        value = [f"{name}: {text}" for name, held in value.items() if (text := text_of(held))]
    if isinstance(value, list):
        return "\n".join(_bullet(text) for text in map(text_of, value) if text)
    if value is None:
        return ""
    text = str(value).encode(errors="replace").decode()  # JSON may have half an emoji.
    return text.replace("\r\n", "\n").strip()


def _bullet(text: str, marker: str = "-") -> str:
    return f"{marker} {textwrap.indent(text, '  ').strip()}"


def _of_document(node: _Node) -> str:
    parts = [_of_document(child) for child in node.content]
    match node.type:
        case "text":
            links = (mark.attrs.get("href") for mark in node.marks)
            return next((f"[{node.text}]({link})" for link in links if link), node.text)
        case "hardBreak":
            return "\n"
        case "paragraph" | "heading" | "decisionItem":
            return "".join(parts)
        case "codeBlock":
            return f"```\n{''.join(parts)}\n```"
        case "taskItem":
            box = "[x]" if node.attrs.get("state") == "DONE" else "[ ]"
            return _bullet("".join(parts), f"- {box}")
        case "bulletList":
            return "\n".join(map(_bullet, parts))
        case "orderedList":
            return "\n".join(_bullet(part, f"{n}.") for n, part in enumerate(parts, 1))
        case "listItem" | "taskList" | "table":
            return "\n".join(parts)
        case "tableRow":
            return " | ".join(parts)
        case _:
            return paragraphs(*parts) or str(node.attrs.get("text") or node.attrs.get("url") or "")
