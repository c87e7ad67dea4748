"""Has a project's own Python import the project from one checkout, the place, however installed.

An editable install names another checkout by its path, and any other holds the files as they once
were. Either way a test would test the wrong files. So each module that is found there is loaded
from its source in the place instead. Nothing that is installed is changed.

This package runs on any Python from 3.6 on.
"""

import functools
import importlib.util
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder

from . import extensions, installs
from .places import ORIGINALS, PLACE, PREFIXES, is_inside, moved, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INSTALLS = installs.find()
# Each folder that stands for one in the place, with that one.
STAND_INS = dict.fromkeys(ORIGINALS, PLACE)
STAND_INS.update({install.built_in: install.project for install in INSTALLS if install.built_in})
# In the person's own checkout, an editable install of it leads nowhere else.
IS_NEEDED = bool(ORIGINALS) or not all(install.is_in_place for install in INSTALLS)

_find_on_path = PathFinder.find_spec
_note_once = functools.lru_cache()(note)
_left_behind: "dict[str, list[str]]" = {}  # By package: where it was found, before it was led away.


def is_pythons_own(path: str, project: str) -> bool:
    """Python or a virtualenv may be inside the project. The project may also be inside /usr."""
    return is_inside(path, os.path.realpath(os.path.dirname(os.__file__))) or any(
        is_inside(path, prefix) and is_inside(os.path.dirname(prefix), project)
        for prefix in PREFIXES
    )


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8 has no `cache`.)
def is_left_alone(install: installs.Install) -> bool:
    return install.is_left_alone()


def installed_source(path: str) -> "str | None":
    """The source of a path in `site-packages`, if it is of an install that is not left alone."""
    for install in INSTALLS:
        source = is_inside(path, install.site) and install.source_of(path)
        if source and not is_left_alone(install):
            return source
    return None


def checkout_source(path: str) -> "str | None":
    """What the place has for a path in a checkout of the project, or for a link to one."""
    real = os.path.realpath(path)
    if "site-packages" in real:
        return None
    for folder, own in ((PLACE, PLACE), *STAND_INS.items()):
        if is_inside(real, folder) and not is_pythons_own(real, folder):
            is_plain = folder == PLACE and "__editable__" not in path  # No tree of links.
            return path if is_plain else moved(real, folder, own)
    return None


def source_of(path: str) -> "str | None":
    return installed_source(path) or checkout_source(path)


def led_to_source(spec: "ModuleSpec | None") -> "ModuleSpec | None":
    """The same module in the place. None if it has been deleted there."""
    file = spec.origin if spec and spec.has_location else None
    if not (spec and file):
        return spec
    if file.endswith(tuple(EXTENSION_SUFFIXES)):
        return _extension(spec, file)
    source = source_of(file)
    if source:
        _note_once("reached")
    if source is None or source == file:
        return spec
    if spec.submodule_search_locations:
        _left_behind[spec.name] = list(spec.submodule_search_locations)
    if os.path.exists(source):
        return importlib.util.spec_from_file_location(spec.name, source)
    module = os.path.dirname(source) if spec.submodule_search_locations else source
    reshaped = _find_on_path(spec.name, [os.path.dirname(module)])
    if reshaped:
        return reshaped  # A module has become a package, or the reverse.
    if installed_source(file):
        return spec if installs.is_generated(source) else None
    # A backend writes the version into the checkout that it installs. Git ignores that file.
    return spec if "version" in os.path.basename(file) else None


def _extension(spec: ModuleSpec, file: str) -> "ModuleSpec | None":
    sources = (install.source_of(file) for install in INSTALLS)
    source = next(filter(None, sources), None) or checkout_source(file)
    if source is None:
        return spec
    python = os.path.join(os.path.dirname(source), os.path.basename(source).split(".")[0] + ".py")
    if source_of(file) not in (None, file) and os.path.exists(python):  # As mypyc compiles.
        return importlib.util.spec_from_file_location(spec.name, python)
    extensions.vet(file, os.path.join(PLACE, os.path.relpath(source, PLACE)))
    return spec


def _elsewhere(name: str, path: "Any") -> "ModuleSpec | None":
    """A module that no finder has: it is new since the install, or only a build makes it."""
    if path is None:
        return _find_on_path(name, [root for install in INSTALLS for root in install.roots])
    folders = [*filter(None, map(source_of, path)), *_left_behind.get(name.rpartition(".")[0], [])]
    for folder in path:
        for install in INSTALLS:
            if install.built_in and is_inside(folder, install.project):
                folders.append(moved(folder, install.project, install.built_in))
    return led_to_source(_find_on_path(name, folders))


class Finder:
    """Asks the other finders, and leads what they find to the place."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        found = next(filter(None, specs), None)
        if found is None:
            return _elsewhere(name, path)
        spec = led_to_source(found)
        if spec:
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _find_source_on_path(_: type, *arguments: "Any", **named: "Any") -> "ModuleSpec | None":
    return led_to_source(_find_on_path(*arguments, **named))


def install() -> None:
    for index, entry in enumerate(sys.path):
        if "__editable__" not in entry:  # Such a tree of links is ignored, so the place lacks it.
            sys.path[index] = checkout_source(entry) or entry
    if STAND_INS or INSTALLS:
        sys.meta_path.insert(0, Finder())
    if INSTALLS:  # A hook that gets ahead of ours, as pytest's does, asks this finder directly.
        PathFinder.find_spec = classmethod(_find_source_on_path)  # type: ignore[assignment]
