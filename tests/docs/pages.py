"""Reading the manual's pages, and keeping their generated parts current."""

import difflib
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REWRITE = "REWRITE_MANUAL=1 scripts/test tests/docs"


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def require_current(page, current):
    """Fail unless the page has this text. Under `REWRITE_MANUAL`, give it the text instead."""
    file = ROOT / page
    stored = file.read_text()
    if stored == current:
        return
    if os.environ.get("REWRITE_MANUAL"):
        file.write_text(current)
        return
    lines = difflib.unified_diff(stored.splitlines(), current.splitlines(), lineterm="", n=2)
    difference = "\n".join(lines)
    pytest.fail(f"{page} is stale. Run `{REWRITE}`.\n{difference}", pytrace=False)
