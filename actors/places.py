"""Where the state folder and its socket are. The status line asks often, so it loads little."""

import os
from collections.abc import Mapping

LOCK = "supervisor.lock"
_MAX_SOCKET_PATH_BYTES = 100


def state_folder(given: str | os.PathLike[str] | None, env: Mapping[str, str]) -> str:
    """The absolute path of the folder that is given, or of CRECHE_HOME, or of the default."""
    chosen = given or env.get("CRECHE_HOME")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_state_dir("creche")
    folder = os.path.expanduser(chosen)
    return folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder)


def is_state_folder(folder: str | os.PathLike[str], env: Mapping[str, str]) -> bool:
    """Whether a folder is the state folder of that environment, or has been any supervisor's."""
    is_chosen = os.path.realpath(folder) == os.path.realpath(state_folder(None, env))
    return is_chosen or os.path.exists(os.path.join(folder, LOCK))


def socket_of(folder: str) -> str:
    """The path of the daemon's socket: in the state folder, unless that would be too long."""
    beside = os.path.join(folder, "daemon.sock")
    if len(os.fsencode(beside)) <= _MAX_SOCKET_PATH_BYTES:
        return beside
    import hashlib

    # Not TMPDIR, on which a host's hook and the person's shell may disagree.
    name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:16]
    return f"/tmp/creche-{os.getuid()}/{name}.sock"
