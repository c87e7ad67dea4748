"""How a person writes commits: their recent messages, and the name that they commit under."""

import re

from creche.actors.workspace.git.client import Git

_MOST_READ = 100
_MOST_MESSAGES = 10
_BOT = re.compile(r"(?i)\bbot\b|dependabot|renovate|github-actions|creche@")
_BY_GIT = ('Revert "', "fixup! ", "squash! ", "amend! ")


async def recent_messages(git: Git) -> list[str]:
    """The newest first. A bot's or an earlier run's count only if there are no others."""
    fields = "--format=%an %ae%x00%(trailers:key=Creche-Ticket)%x00%B"
    log = await git("log", "-z", "--no-merges", f"-{_MOST_READ}", fields, "HEAD", "--", check=False)
    items = log.text.split("\0")
    commits = list(zip(items[::3], items[1::3], items[2::3], strict=False))
    by_hand = [
        message
        for author, ticket, message in commits
        if not (_BOT.search(author) or ticket or message.startswith(_BY_GIT))
    ]
    messages = by_hand or [message for _, _, message in commits]
    return [git.context.secrets.hide(message.strip()) for message in messages[:_MOST_MESSAGES]]


async def committer(git: Git) -> str | None:
    """The person as `Name <address>`, if git knows who they are."""
    identity = await git("var", "GIT_COMMITTER_IDENT", check=False)
    return identity.text.rsplit(" ", 2)[0] if identity.ok else None
