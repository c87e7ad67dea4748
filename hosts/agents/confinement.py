"""Which files a task may change, for agents that leave the decision to us."""

import json
import os

from creche.hosts.agents.registry import CONFIGURATION_NAMES
from creche.protocol.journal.tasks import Access

REFUSAL = "Creche refuses this"  # How the reason begins that a model is given.
_MAX_PATH_CHARS = 4096


def may_edit(folder: str, path: str) -> bool:
    """Whether `edit` access in `folder` may change `path`. confinement.js has the same rule."""
    if "\0" in path or len(path) > _MAX_PATH_CHARS:
        return False
    real_folder = os.path.realpath(folder)
    given = os.path.join(folder, path)
    normal = os.path.normpath(given)
    # After a link, `..` leads to two places. Agents differ in which they write to.
    places = [os.path.relpath(os.path.realpath(way), real_folder) for way in (given, normal)]
    # A link may give configuration another name, or give its name to another file.
    for top in (folder, real_folder):
        if normal.startswith(f"{top}/"):
            places.append(normal.removeprefix(top))
    return all(map(_is_ordinary, places))


def _is_ordinary(place: str) -> bool:
    """Whether a relative path stays within its folder, and out of any agent's configuration."""
    return not any(f"/{name}/" in f"/{place.lower()}/" for name in ("..", *CONFIGURATION_NAMES))


def refusal(access: Access) -> str:
    return f"{REFUSAL}: it is beyond the task's `{access}` access. Go on without it."


def script_env(access: Access, folder: str) -> dict[str, str | None]:
    """The environment that tells confinement.js, inside an agent, what to allow."""
    limits = {
        "access": access,
        "folder": folder,
        "names": CONFIGURATION_NAMES,
        "refusal": refusal(access),
    }
    return {"CRECHE_CONFINEMENT": json.dumps(limits)}
