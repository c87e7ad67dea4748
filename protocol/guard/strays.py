"""Which files do not belong in a commit, and which ignored ones do, as far as a path can tell."""

import re
from typing import Literal

from creche.protocol.base.record import Record

# - "secret": the change adds one to this file, or to its name;
# - "cache", "installed": what a tool keeps for itself, and packages;
# - "leftover": what a merge, a patch or an editor leaves, such as `app.py.orig`;
# - "env": a `.env` file that is no example;
# - "placeholder": an empty file in the place of a tool's settings, as a sandbox leaves;
# - "ignored": new source that is not in the change, since git ignores it.
StrayKind = Literal["secret", "cache", "installed", "leftover", "env", "placeholder", "ignored"]


class Stray(Record, frozen=True, omit_defaults=True):
    """Something that a change holds and should not, or leaves behind and should hold."""

    kind: StrayKind
    path: str  # From the top of the repository. A folder ends in a slash.
    secret: str | None = None  # The name of its variable, or its kind of key. Never its value.
    lines: tuple[int, ...] = ()  # One for each time that the secret is there. 0 is the file's name.


ENCRYPTED = b"\0GITCRYPT\0"  # How git-crypt begins a blob.
# A folder that holds one of these files is of that kind, whatever its own name.
MARKERS: dict[str, StrayKind] = {"pyvenv.cfg": "installed", "CACHEDIR.TAG": "cache"}

# Each matches a name in a path. A folder's name has its slash.
_JUNK: dict[StrayKind, re.Pattern[str]] = {
    "installed": re.compile(
        r"(node_modules|bower_components|site-packages|__pypackages__|\.pnpm-store|.+\.egg-info)/"
        r"|node_modules"  # A link to such a folder.
    ),
    "cache": re.compile(
        r"(__pycache__|\.(\w+[_-])?cache|\.(tox|nox|hypothesis|nyc_output|gradle|next|turbo))/"
        r"|.+\.py[co]|\.coverage(\..+\.\w+)?|\.eslintcache|.+\.tsbuildinfo|\.DS_Store"
    ),
    "leftover": re.compile(
        r".+\.(orig|rej|bak)|.+~|\..+\.sw[op]|.+_(BACKUP|BASE|LOCAL|REMOTE)_\d+\.\w+|nohup\.out"
    ),
}
_EMPTY_ON_PURPOSE = re.compile(r".*(keep(me)?|placeholder)|\.nojekyll|__init__\.pyi?|py\.typed")

_SOURCE = re.compile(
    r".+\.(pyi?|[cm]?[jt]sx?|vue|svelte|astro|s?css|less|html|go|rs|rb|java|kts?|scala|swift|php"
    r"|cs|[ch](pp|c)?|m|dart|exs?|erl|hs|clj|lua|pl|r|jl|zig|(ba)?sh|ps1|sql|proto|graphql|tf"
    r"|mdx?|rst|ya?ml|toml)",
    re.IGNORECASE,
)
# Any other hidden path is taken for a tool's own.
_HIDDEN_SOURCE = re.compile(
    r"([^./][^/]*/)*(\.env(\..+)?\.(example|sample|template|dist)|\.[\w-]+\.ya?ml|\.\w+rc\.\w+"
    r"|\.(github|gitlab|circleci|devcontainer|storybook)/.+|\.vscode/(launch|tasks)\.json"
    r"|\.[\w-]+/(commands|agents|skills|rules)/.+)"
)
_BUILT = re.compile(r".+(\.(min|bundle|d|pb|gen|generated)\.\w+|_pb2\w*\.pyi?)|_version\.py")
_SAYS_BUILT = re.compile(rb"(?i)generated (by|from|file|code)|auto-?generated|do not edit")
_OUTPUT_FOLDER = re.compile(
    r"_?(build|site)([-_].+)?|dist([-_].+)?|out(put)?|target|bin|obj|coverage|htmlcov|te?mp|logs?"
    r"|vendor|deps|Pods|generated|cmake-build-.+|(.+-)?(reports?|results)|storybook-static"
)
MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|setup\.py|conf\.py|Cargo\.toml|go\.mod|pom\.xml|.+\.csproj"
    r"|build\.gradle(\.kts)?|CMakeLists\.txt|Makefile|Gemfile|composer\.json|mix\.exs"
)


def junk_at(path: str, *, is_empty: bool = False) -> Stray | None:
    """The junk that a path is, or else the outermost folder of junk that it is in."""
    for name in re.finditer(r"[^/]+/?", path):
        for kind, pattern in _JUNK.items():
            if pattern.fullmatch(name[0]):
                return Stray(kind, path[: name.end()])
    is_hidden = "/." in f"/{path}"
    if is_empty and is_hidden and not _EMPTY_ON_PURPOSE.fullmatch(path.rpartition("/")[2]):
        return Stray("placeholder", path)
    return None


def is_output_folder(name: str) -> bool:
    """Whether a build writes to a folder of this name, if it lies beside a project's manifest."""
    return bool(_OUTPUT_FOLDER.fullmatch(name))


def looks_handwritten(path: str, start: bytes) -> bool:
    """Whether a file at this path, which begins with these bytes, is source that no tool wrote."""
    source = _HIDDEN_SOURCE if "/." in f"/{path}" else _SOURCE
    if not source.fullmatch(path) or _BUILT.fullmatch(path.rpartition("/")[2]):
        return False
    return not _SAYS_BUILT.search(start)
