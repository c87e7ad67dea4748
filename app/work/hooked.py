"""The gate that the repository's commit hooks must pass.

They run in the person's version. If they go on objecting to a change of the hooks themselves,
which its own version accepts, the person is asked which is to hold.
"""

from collections import Counter
from dataclasses import dataclass, field

from creche import HookResult
from creche.work.described import trailers_of, with_trailers
from creche.work.loop import Gate, Objection, Work
from creche.work.wording import named, paragraphs, quoted

_MOST_FREE_ROUNDS = 2  # For a message alone, which a hook's first complaint may not get right.
_MOST_RETRIES = 3  # In a row, of hooks that both edit and refuse.
_UNTRIED = "The branch's own version of the commit hooks needs the network, so only yours has run."


@dataclass
class Hooked(Gate):
    """Objects if the hooks refuse to commit the work to `branch`, and keeps their edits.

    Put it after `Described`, and before `Passes`. Works on one branch may share it.
    """

    branch: str
    # The message that came of each that has passed, by the base, the files and that message.
    _passed: dict[tuple[str, str, str], str] = field(default_factory=dict, init=False)
    _refusals: dict[Work, list[HookResult]] = field(default_factory=dict, init=False)
    _retries: Counter[Work] = field(default_factory=Counter, init=False)
    _accepted: list[dict[str, str]] = field(default_factory=list, init=False)  # Hooks' versions.

    def terms(self, work: Work) -> str:
        return (
            "Any commit hooks of the project must accept your files and your message. They run as "
            "the person has them, whatever you change, and also as you leave them."
        )

    async def __call__(self, work: Work) -> Objection | None:
        if work.is_empty:
            return None
        draft = work.message or work.headline
        # A hook that stamps each commit would never come to rest on its own edits.
        if passed := self._passed.get(_attempt(work, draft)):
            work.message = passed
            return None
        result = await self._judge(work, draft)
        if result is None:
            return None
        effect_id = work.ctx.last_effect_id
        has_edited = await work.keep_edits("hooks", "A commit hook")
        if has_edited and not result.ok and self._retries[work] < _MOST_RETRIES:
            self._retries[work] += 1
            return None  # Many a hook fails just to say that it has edited. It will run again.
        del self._retries[work]
        if result.ok:
            if result.left_out:
                work.warn(_UNTRIED)
            work.message = with_trailers(result.message, trailers_of(draft))
            self._passed[_attempt(work, draft)] = work.message
            work.record("hooks", "passed", effect_id=effect_id)
            return None
        earlier = self._refusals.setdefault(work, [])
        objection = _objection(work, result, earlier)
        earlier.append(result)
        work.record("hooks", "objected", effect_id=effect_id, text=objection.text)
        return objection

    async def _judge(self, work: Work, draft: str) -> HookResult | None:
        """What the person's hooks say, or the work's own if the person has accepted those."""
        worktree = work.require_worktree()
        result = await worktree.run_hooks(self.branch, draft, work.checkpoint)
        if result is None or result.ok or not result.replaced:
            return result
        is_accepted = result.replaced in self._accepted
        was_told = any(_is_alike(result, each) for each in self._refusals.get(work, []))
        if not (is_accepted or was_told):
            return result
        own = await worktree.run_hooks(self.branch, draft, work.checkpoint, own_hooks=True)
        if is_accepted:
            return own
        if own and own.ok and await work.ask("hooks", _question(result)):
            self._accepted.append(result.replaced)
            return own
        assert work.checkpoint
        await worktree.restore(work.checkpoint)  # Its own hooks may have edited.
        return result


def _attempt(work: Work, draft: str) -> tuple[str, str, str]:
    assert work.since and work.checkpoint
    return work.since.tree, work.checkpoint.tree, draft


def _is_alike(one: HookResult, other: HookResult) -> bool:
    """Whether the same files stood in for the work's own, and the same stage objected."""
    is_same_stage = one.is_about_message == other.is_about_message
    return is_same_stage and one.replaced.keys() == other.replaced.keys()


def _objection(work: Work, result: HookResult, earlier: list[HookResult]) -> Objection:
    output = paragraphs(quoted(result.objection), result.cause)
    if set_aside := [path for path in result.replaced if path in work.files.authored]:
        output += f"\n\nThey ran without your changes to {named(set_aside)}."
    if not result.is_about_message:
        return Objection(f"The project's commit hooks refuse your files:\n{output}")
    text = paragraphs(
        f"The project's commit hooks refuse this message:\n{quoted(result.message)}",
        f"They say:\n{output}",
        "Report again, with a `Subject` and a `Commit body` that they accept. Unless they ask for "
        "it, change no file. Creche leaves out any sentence that repeats the task's own text.",
    )
    rewordings = sum(each.is_about_message for each in earlier)
    return Objection(text, title="Reword", is_counted=rewordings >= _MOST_FREE_ROUNDS)


def _question(result: HookResult) -> str:
    return paragraphs(
        f"Let this change's own version of {named(list(result.replaced))} judge it?",
        f"That accepts it, but your commit hooks refuse it:\n{quoted(result.objection)}",
    )
