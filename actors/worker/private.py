"""Tells the files that must stay out of a snapshot, since a journal is kept and may be shared."""

import contextlib
import os
import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from creche.actors.system.secrets import Secrets

_SECRET_NAME = re.compile(
    r"\.(env|pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate)$|^id_(rsa|dsa|ecdsa|ed25519)"
    r"|(^|[-_.])(secrets?|credentials?|passwords?|token|(api_?)?key)(\.\w+)?$",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{0,60}(?:key|token|secret|pass|pwd|credential|auth)[\w.-]{0,60})"""
    r"""["']?[ \t]*[:=][ \t]*["']?([^\s"',;<>{}$\[\]`]{4,500})""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://[^/@\s]{1,500}@")


def by_path(file: Path, reader: Path) -> str:
    """Why a file is private, if it is. What also holds for its reader does not count."""
    shared = os.path.commonpath([file, reader])
    if any(part.startswith(".") for part in file.relative_to(shared).parts):
        return "is hidden"
    if not _is_prose(file) and _SECRET_NAME.search(file.name):
        return "is named like a secret"
    return "is ignored by git" if _is_ignored(file) and not _is_ignored(reader) else ""


def holds_a_secret(file: Path, content: bytes) -> bool:
    text = content.decode(errors="replace")
    settings = {*_SETTING.findall(text), *(("url", login) for login in _LOGIN.findall(text))}
    for name, value in settings:
        # In prose, a short word after `password:` is only the rest of a sentence.
        sample = value if _is_prose(file) else f"{name}={value}"
        if Secrets({name: value}).hide(sample) != sample:
            return True
    return bool(_PRIVATE_KEY.search(text))


def _is_prose(file: Path) -> bool:
    return file.suffix == ".md"


def _is_ignored(file: Path) -> bool:
    """The nearest `.gitignore` that speaks of it decides."""
    for folder in file.parents:
        with contextlib.suppress(OSError, ValueError):
            rules = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
            found = GitIgnoreSpec.from_lines(rules).check_file(file.relative_to(folder))
            if found.include is not None:
                return found.include
        if os.path.exists(folder / ".git"):
            break
    return False
