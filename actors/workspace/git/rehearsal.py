"""Finds what would keep a commit from landing on a branch, without making one that lasts."""

import dataclasses

from creche.actors.system.git.command import GitFailed, GitTimeout
from creche.actors.workspace.git import branches, commits, repositories
from creche.actors.workspace.git.client import Git
from creche.protocol.base.errors import PassingFailure, TaskFailed

_SIGNING_S = 20
# A passphrase that is typed now says nothing of the night, so none may be asked for.
_NO_PROMPTS = {"SSH_ASKPASS_REQUIRE": "never", "GPG_TTY": "/dev/null"}
_NO_IDENTITY = (
    "Git does not know who you are, so the commits will be by Creche. To have them in your own "
    "name, set `user.name` and `user.email` with `git config`."
)
_HOW_TO_SIGN = (
    "If the key is locked, leave it unlocked in ssh-agent or gpg-agent: nobody will be there to "
    "type a passphrase. To do without, run `git config commit.gpgSign false` in this repository."
)


async def obstacles(git: Git, branch: str | None) -> dict[str, str]:
    """What is amiss with the "branch", the "identity" or the "signing", each with its remedy."""
    outside = git.of(await repositories.find(git))
    found = {
        "branch": branch and await _of_branch(outside, branch),
        "identity": None if await commits.has_identity(outside) else _NO_IDENTITY,
        "signing": await _of_signing(outside),
    }
    return {topic: text for topic, text in found.items() if text}


async def _of_branch(git: Git, name: str) -> str | None:
    try:
        await branches.require_valid(git, name)
        branches.require_not_checked_out(await branches.read(git, name))
    except TaskFailed as error:
        return str(error)
    return None


async def _of_signing(git: Git) -> str | None:
    """Sign an empty commit, if the person signs theirs. It is written only to the run's store."""
    if not await git.is_set("commit.gpgSign"):
        return None
    author = await commits.with_author(git)
    signer = dataclasses.replace(author.with_env(**_NO_PROMPTS), deadline_s=_SIGNING_S)
    try:
        await commits.make(signer, await git.empty_tree(), None, "Try the signing key")
    except GitTimeout:
        cause = f"The signing program did not answer within {_SIGNING_S} s."
    except (GitFailed, PassingFailure) as error:
        cause = str(error)
    else:
        return None
    return f"Your commits are signed, and git cannot sign one now. {cause}\n{_HOW_TO_SIGN}"
