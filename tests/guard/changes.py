"""Changes as the guard's rules take them, made from texts."""

from textwrap import dedent

from creche.protocol.guard.protected_paths import Protection
from creche.protocol.guard.source.edits import Edit, role_of

USUAL = Protection(None, "make test", "./")


def edit(path, old, new, protection=USUAL):
    return Edit.of(path, role_of(path, protection), old=dedent(old), new=dedent(new))


def replaced(path, text, *changes, protection=USUAL):
    """An edit of `text`. Each pair of `changes` is a part of it, and what takes its place."""
    new = text
    for part, replacement in zip(changes[::2], changes[1::2], strict=True):
        assert part in new
        new = new.replace(part, replacement)
    return edit(path, text, new, protection)
