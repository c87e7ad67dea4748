"""Which files a task may change, for agents that leave the decision to us."""

import json
import os

from creche.hosts.agents.registry import CONFIGURATION_NAMES
from creche.protocol.journal.tasks import Access

REFUSAL = "Creche refuses this"  # How the reason begins that a model is given.
_MAX_PATH_CHARS = 4096


def may_edit(folder: str, path: str) -> bool:
    """Whether `edit` access allows it. confinement.js has the same rule."""
    if "\0" in path or len(path) > _MAX_PATH_CHARS:
        return False
    real, given = os.path.realpath(folder), os.path.join(folder, path)
    named = os.path.normpath(given)  # After a link, `..` leads to two places. Agents differ.
    targets = [os.path.relpath(os.path.realpath(way), real) for way in (given, named)]
    # A link may give configuration another name, or give its name to another file.
    spelled = [named[len(top) :] for top in (folder, real) if named.startswith(f"{top}/")]
    within = [f"/{place.lower()}/" for place in targets + spelled]
    return not any(
        f"/{name}/" in place for place in within for name in ("..", *CONFIGURATION_NAMES)
    )


def refusal(access: Access) -> str:
    return f"{REFUSAL}: it is beyond the task's `{access}` access. Go on without it."


def script_env(access: Access, folder: str) -> dict[str, str | None]:
    """Tells confinement.js, inside an agent, what to allow."""
    limits = {
        "access": access,
        "folder": folder,
        "names": CONFIGURATION_NAMES,
        "refusal": refusal(access),
    }
    return {"CRECHE_CONFINEMENT": json.dumps(limits)}
