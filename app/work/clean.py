"""The gate that a change must hold nothing that does not belong in a commit.

The author is told of each stray once, and that round is not counted. If the stray is still there:

- a secret goes to the person, once the other gates have passed;
- junk is deleted from a worktree, unless the author's report keeps it;
- all else goes to the reviewer, or with none becomes a warning.

Nobody is paid to delete a cache from a worktree, since running the tests may be all that made it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from creche import Stray
from creche.work.loop import Gate, Objection, Work
from creche.work.strays import covers, is_junk
from creche.work.wording import bulleted, named, of_strays, paragraphs

_MOST_FREE_ROUNDS = 3
_SECRET = (
    "Take each secret out of its file, and have the code read it from the environment. In a test "
    "or an example, use a plainly made-up value. Never quote it. If it must stay, say why in your "
    "summary, and the person will be asked."
)
_IGNORED = (
    "What git ignores is no part of the change. If the project needs such a file, move it to a "
    "path that is not ignored, or edit `.gitignore` so that it is not: `!web/lib/` after `lib/`, "
    "say. If it is build output or scratch, leave it."
)
_JUNK = "Delete what does not belong in a commit. If you cannot, {}"
_KEEP = "If the task needs such a file, add a line to your report: `Keep: PATH, because ...`."


@dataclass(frozen=True)
class Clean(Gate):
    """Objects to secrets and junk in a change, and to new source that git ignores.

    Put it first: it is cheap, and `UpToDate` deletes what git ignores.
    """

    def terms(self, work: Work) -> str | None:
        if not work.files.since:
            return None
        terms = (
            "The change may hold no secret, `.env` file, cache, installed package or leftover "
            "such as `.orig`, and no new source may lie in a path that git ignores."
        )
        return f"{terms} {_KEEP}" if work.worktree else terms

    async def __call__(self, work: Work) -> Objection | None:
        strays = work.doubts.strays
        if strays.round == work.round:  # A merge brings no stray of the author's.
            return None
        strays.round = work.round
        found = await _strays_of(work)
        worth_a_round = [each for each in found if not (work.worktree and each.kind == "cache")]
        if strays.has_news(worth_a_round) and _objections_to(work) < _MOST_FREE_ROUNDS:
            strays.tell(found)
            text = _objection(found, work)
            work.record("clean", "objected", text=text)
            return Objection(text, title="Clean up", is_counted=False)
        strays.left = await _without_junk(found, work)
        return None


async def _strays_of(work: Work) -> list[Stray]:
    files = work.files
    if not (files.since and files.now):
        return []
    found = await files.since.strays(to=files.now)
    if work.worktree:
        return found
    # The rest is the person's, or was written by a check.
    return [
        stray
        for stray in found
        if stray.kind == "ignored" or any(covers(stray, path) for path in files.authored)
    ]


async def _without_junk(found: Sequence[Stray], work: Work) -> list[Stray]:
    """Delete from a worktree the junk that its author does not keep. Gives the other strays."""
    junk = [stray for stray in found if is_junk(stray) and not _is_kept(stray, work)]
    if not (junk and work.worktree and work.files.now):
        if not found:
            work.record("clean", "passed")
        return list(found)
    paths = [stray.path for stray in junk]
    await work.worktree.restore(work.files.now, without=paths)
    await work.files.look_again()
    work.record("clean", "passed", text=f"Creche deleted {named(paths)}.")
    return await _strays_of(work)


def _objection(found: Sequence[Stray], work: Work) -> str:
    kinds = {stray.kind for stray in found}
    advice = []
    if "secret" in kinds:
        advice.append(_SECRET)
    if any(map(is_junk, found)) and work.worktree:
        advice.append(f"{_JUNK.format('leave it, and Creche will.')} {_KEEP}")
    elif any(map(is_junk, found)):
        mine = "Leave whatever you did not make, or the task needs, and say so."
        advice.append(f"{_JUNK.format('add it to `.gitignore`.')} {mine}")
    if "ignored" in kinds:
        advice.append(_IGNORED)
    return paragraphs(f"The change is not clean:\n{bulleted(of_strays(found))}", *advice)


def _objections_to(work: Work) -> int:
    objections = (each for each in work.verdicts if each.outcome == "objected")
    return sum(each.gate == "clean" and each.by == "creche" for each in objections)


def _is_kept(stray: Stray, work: Work) -> bool:
    """Whether any of the author's reports has a line that keeps it, or a folder that holds it."""
    reports = "\n".join(each.text for each in work.verdicts if each.gate == "author")
    # A line that keeps `.env.example` or `api/.env` does not keep `.env`.
    whole_path = rf"(?<![\w./-])(\./|/\S*/)?{re.escape(stray.path.rstrip('/'))}(?![\w-]|\.\w)"
    for line in re.findall(r"(?im)^\W*keep\W*?:(.*)", reports):
        paths = line.partition("because")[0]
        if re.search(whole_path, paths):
            return True
        words = (word.removeprefix("./").rstrip("/") for word in re.findall(r"[^\s`,*]+", paths))
        if any(stray.path.startswith(f"{word}/") for word in words):
            return True
    return False
