"""Tells the files that must stay out of a bundle, since a journal is kept and may be shared."""

import contextlib
import os
import re
from pathlib import Path

from creche.actors.system.git import blocking
from creche.actors.system.git.command import GitCommand, GitFailed
from creche.actors.system.secrets import Secrets

_SECRET_NAME = re.compile(
    r"\.(env|pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate)$|^id_(rsa|dsa|ecdsa|ed25519)"
    r"|(^|[-_.])(secrets?|credentials?|passwords?|token|(api_?)?key)(\.\w+)?$",
    re.IGNORECASE,
)
_KNOWN_SECRET_FORMAT = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\b(?:gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AKIA|AIza|Bearer )(?=[\w-]*\d)[\w-]{16,}"
)
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{0,60}(?:key|token|secret|pass|pwd|credential|auth)[\w.-]{0,60})"""
    r"""["']?[ \t]*[:=][ \t]*["']?([^\s"',;<>{}$\[\]`]{4,500})""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://[^/@\s]{1,500}@")


def by_path(file: Path, reader: Path) -> str | None:
    """Why a file is private, if it is. What also holds for its reader does not count."""
    shared = os.path.commonpath([file, reader])
    if any(part.startswith(".") for part in file.relative_to(shared).parts):
        return "is hidden"
    if not _is_prose(file) and _SECRET_NAME.search(file.name):
        return "is named like a secret"
    if _is_ignored(file):
        is_ignored_with_reader = file.is_relative_to(reader.parent) and _is_ignored(reader)
        if not is_ignored_with_reader:
            return "is ignored by git"
    return None


def holds_a_secret(file: Path, content: bytes) -> bool:
    text = content.decode(errors="replace")
    settings = set(_SETTING.findall(text))
    settings |= {("url", login) for login in _LOGIN.findall(text)}
    for name, value in settings:
        # In prose, a short word after `password:` is only the rest of a sentence.
        sample = value if _is_prose(file) else f"{name}={value}"
        if Secrets({name: value}).hide(sample) != sample:
            return True
    return bool(_KNOWN_SECRET_FORMAT.search(text))


def _is_prose(file: Path) -> bool:
    return file.suffix == ".md"


def _is_ignored(file: Path) -> bool:
    arguments = ("check-ignore", "--quiet", "--", f"./{file.name}")
    command = GitCommand(arguments, cwd=str(file.parent), deadline_s=10, check=False)
    with contextlib.suppress(GitFailed):
        return blocking.run(command).ok
    return False
