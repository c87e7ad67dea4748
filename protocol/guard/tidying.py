"""Which of a failing check's edits only tidy the work, as a formatter's or a linter's do.

Any other edit might be what makes it pass the next time, as a snapshot that it has updated would.
"""

import re

_CODE = re.compile(r".+\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kts?|swift|php|cs|[ch](pp)?)")
_PROSE_OR_SETTINGS = re.compile(r".+\.(md|rst|toml|ya?ml|s?css|sh)|(.*/)?(package|tsconfig)\.json")
_EXPECTED = re.compile(r"(?i)snap|golden|expected|approved|baseline|fixture|test[-_]?data")
_IMPORT = re.compile(
    r"""^\s*(from\s+\S+\s+)?(import|use)\s+(\([^)]*\)|[^\n{]*\{[^}]*\}.*|.*)""", re.MULTILINE
)
_LAYOUT = re.compile(r"""[\s"'(),;\\]""")


def is_tidying(path: str, old: str, new: str, is_protected: bool) -> bool:
    """Whether a check may make this edit to a file that the work has changed."""
    if _CODE.fullmatch(path):
        if not (is_protected or _EXPECTED.search(path)):
            return True
        is_data = _EXPECTED.search(path.rpartition("/")[0])
        return not is_data and _substance(_IMPORT.sub("", old)) == _substance(_IMPORT.sub("", new))
    if _EXPECTED.search(path):
        return False
    if _PROSE_OR_SETTINGS.fullmatch(path):
        return _substance(old) == _substance(new)
    return not is_protected and old.split() == new.split()


def _substance(text: str) -> str:
    return _LAYOUT.sub("", text)
