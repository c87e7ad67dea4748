"""Today's manual and each release's, whose examples must all keep working."""

import re
import tarfile
from dataclasses import dataclass

import pytest

from tests.docs.pages import PAGES, ROOT


@dataclass
class Manual:
    name: str
    pages: dict[str, str]  # Each file's text, by its path.

    def blocks(self, language):
        """Each block of code in that language, with its page."""
        for page, text in self.pages.items():
            for code in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL):
                yield page, code

    def block(self, language, words):
        """The one block that has these words."""
        [code] = [code for _, code in self.blocks(language) if words in code]
        return code


def _todays():
    files = [*PAGES, ROOT / "docs/examples/connector.py", ROOT / "app/_authoring/reference.md"]
    return Manual("today", {str(file.relative_to(ROOT)): file.read_text() for file in files})


def _released(file):
    with tarfile.open(file) as archive:
        members = [member for member in archive if member.isfile()]
        pages = {member.name: archive.extractfile(member).read().decode() for member in members}
    return Manual(file.parent.name, pages)


MANUALS = [_todays(), *map(_released, sorted(ROOT.glob("tests/release/*/manual.tar.gz")))]
each_manual = pytest.mark.parametrize("manual", MANUALS, ids=lambda manual: manual.name)


def each_example(language, is_wanted):
    """Runs a test with each such block of each manual, as `code`. Equal ones run once."""
    places = {}
    for manual in MANUALS:
        for page, code in manual.blocks(language):
            if is_wanted(code):
                places.setdefault(code, f"{manual.name}/{page}")
    assert places
    return pytest.mark.parametrize("code", list(places), ids=list(places.values()))
