"""Finds the project's own packages among those installed, and the source of each of their files."""

import contextlib
import functools
import os
import re
import sys

from .places import BUILD_FILES, ORIGINALS, PLACE, git, is_inside, moved, read, text_of, twins

_BEGAN = float(os.environ.get("CRECHE_CHECK_BEGAN", "inf"))
_NEEDS_NO_SOURCE = (".py", ".pyi", ".typed", ".so", ".dylib", ".c", ".cpp", ".h", ".pth")


class Install:
    """One distribution in `site-packages`, which was built from the folder `project`."""

    def __init__(self, info: str, project: str, built_in: "str | None") -> None:
        self.project = project  # In the place.
        self.built_in = built_in  # The same folder, in whichever checkout it was installed from.
        is_editable = re.search(r'"editable":\s*true', text_of(f"{info}/direct_url.json"))
        self.is_in_place = bool(is_editable) and built_in == project
        self.site = os.path.dirname(info)
        self.time = os.path.getmtime(info)
        self.files = _files_of(info)
        self._paths = _with_folders(self.files)
        self._sources = _sources_of(self.files, project)

    @property
    def roots(self) -> "list[str]":
        """The folders that its top-level modules lie in, as a new one would."""
        found = map(os.path.split, filter(os.path.exists, self._sources.values()))
        return [root for root, name in found if name in self._sources]

    def source_of(self, path: str) -> "str | None":
        """Where the source of an installed file or folder is, or would be."""
        name = os.path.relpath(path, self.site)
        if name not in self._paths:
            return None
        prefix = max((p for p in self._sources if is_inside(name, p)), key=len, default=None)
        return moved(name, prefix, self._sources[prefix]) if prefix else None

    def is_left_alone(self) -> bool:
        """Whether it is up to date, and has more to offer than its source.

        That is so if the check has just built it, in order to test the build. It is also so if it
        holds data that only a build makes.
        """
        sources = {file: self.source_of(f"{self.site}/{file}") for file in self.files}
        absent = {file: s for file, s in sources.items() if s and not os.path.exists(s)}
        if self.time < _BEGAN and all(file.endswith(_NEEDS_NO_SOURCE) for file in absent):
            return False
        present = {file: s for file, s in sources.items() if s and file not in absent}
        is_same = all(read(f"{self.site}/{file}") == read(s) for file, s in present.items())
        return is_same and all(map(is_generated, absent.values()))


def is_generated(source: str) -> bool:
    """Whether a build made the installed file that has no `source`. If not, that was deleted."""
    if git(PLACE, "check-ignore", source):
        return True
    return not (twins(source) or git(PLACE, "log", "-1", "--format=%h", "--", source))


def find() -> "list[Install]":
    """Those of this Python that were built from the project, in any checkout of it."""
    installs = []
    top_name = _name_of(PLACE)
    for site in sys.path:
        if os.path.basename(site) in ("site-packages", "dist-packages") and os.path.isdir(site):
            infos = [f"{site}/{n}" for n in os.listdir(site) if n.endswith(".dist-info")]
            for info in infos:
                with contextlib.suppress(OSError, ValueError):
                    install = _install_at(info, top_name, infos)
                    if install:
                        installs.append(install)
    return installs


def _install_at(info: str, top_name: "str | None", infos: "list[str]") -> "Install | None":
    name = _normalized(os.path.basename(info).partition("-")[0])
    origin = _origin_of(info)
    if origin is None:  # From an index. A tool that depends on a release of ours is to keep it.
        is_ours = name == top_name and not any(_requires(other, name) for other in infos)
        return Install(info, PLACE, None) if is_ours else None
    is_folder = not os.path.isfile(origin)
    for checkout in (PLACE, *ORIGINALS):
        if is_folder and is_inside(origin, checkout):
            project = moved(origin, checkout, PLACE)
            is_vendored = is_inside(origin, os.path.realpath(f"{info}/../../../../src"))  # By pip.
            is_ours = os.path.isdir(project) and not is_vendored
            return Install(info, project, origin) if is_ours else None
    # It is from a wheel or from another clone, so any part of that path may be its folder.
    parts = origin.split("/")
    for end in range(len(parts), 0, -1):
        for start in range(1, end + 1):
            project = os.path.join(PLACE, *parts[start:end])
            if os.path.isdir(project) and _name_of(project) == name:
                return Install(info, project, origin if is_folder else None)
    return None


def _origin_of(info: str) -> "str | None":
    """The folder or the wheel that it was installed from, if that is on this machine."""
    found = re.search(r'"url":\s*"file://([^"]*)"', text_of(f"{info}/direct_url.json"))
    if not found:
        return None
    from urllib.parse import unquote

    return os.path.realpath(unquote(found[1]))


def _files_of(info: str) -> "list[str]":
    import csv

    names = (row[0] for row in csv.reader(text_of(f"{info}/RECORD").splitlines()) if row)
    return [name for name in names if not re.search(r"^(\.\.)?/|\.dist-info/|\.pyc$", name)]


def _sources_of(files: "list[str]", project: str) -> "dict[str, str]":
    """By installed package or module, its source: whichever candidate has most of its files.

    Each backend has its own way to say where a package lies, and `setup.py` is a program. But all
    of them name the folder, either as one that holds packages, or in a pair with the package.
    """
    text = _build_text(project)
    words = [word for word in re.findall(r"[\w./-]+", text) if not word.startswith(("/", ".."))]
    named = dict.fromkeys(["src", ".", *words, *map(os.path.dirname, words)])
    roots = [root for root in named if os.path.isdir(os.path.join(project, root))]
    top_names = sorted({file.split("/")[0] for file in files})
    candidates = [(name, os.path.join(root, name)) for name in top_names for root in roots]
    for key, value in re.findall(r"""([\w./-]+)["']?[ \t]*[:=][ \t]*["']?([\w./-]+)""", text):
        candidates += [(key.replace(".", "/"), value), (value.strip("/"), key)]

    sources: dict[str, str] = {}
    most: dict[str, int] = {}
    installed = _with_folders(files)
    for name, folder in candidates:
        source = os.path.normpath(os.path.join(project, folder))
        if not (name in installed and os.path.exists(source)):
            continue
        held = (moved(file, name, source) for file in files if is_inside(file, name))
        count = sum(map(os.path.isfile, held))
        if count > most.get(name, 0):
            sources[name] = source
            most[name] = count
    # What was deleted, or what a build made, has no candidate. It belongs beside the others.
    beside = [os.path.dirname(sources[name]) for name in top_names if name in sources]
    root = beside[0] if beside else os.path.normpath(os.path.join(project, roots[0]))
    return {**{name: f"{root}/{name}" for name in top_names}, **sources}


def _with_folders(files: "list[str]") -> "set[str]":
    return {file.rsplit("/", up)[0] for file in files for up in range(file.count("/") + 1)}


@functools.lru_cache(maxsize=256)  # In a conda environment, it is asked for each package.
def _name_of(project: str) -> "str | None":
    other_sections = r"(?ms)^\[(?!project\]|tool\.poetry\]|metadata\]).*?(?=^\[|\Z)"
    text = re.sub(other_sections, "", _build_text(project))
    found = re.search(r"""(?m)(?:^|\()\s*name\s*=\s*["']?([\w.-]+)""", text)
    return _normalized(found[1]) if found else None


def _build_text(project: str) -> str:
    # A header between the files ends the last section of each.
    return "\n[metadata]\n".join(text_of(f"{project}/{name}") for name in BUILD_FILES)


def _requires(info: str, name: str) -> bool:
    required = re.findall(r"(?m)^Requires-Dist: ([\w.-]+)(?!.*extra)", text_of(f"{info}/METADATA"))
    return name in map(_normalized, required)


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
