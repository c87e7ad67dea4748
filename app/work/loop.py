"""The loop: an author works, the gates judge, and the first objection goes back to the author.

A gate's tool may edit the files, as a formatter does. Judging then begins again, so that every gate
has passed the very files that the work ends with.

Changes to old tests are settled last, unless a gate has settled them. They go back to the author
once, and then to the person. So does a secret, so that all else is done when the person comes.
"""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from creche import (
    Agent,
    Answer,
    ChangedTests,
    Changes,
    Checkpoint,
    Context,
    Rejected,
    TaskFailed,
    Verdict,
    Worktree,
)
from creche.work import author_prompt, wording
from creche.work.account import Account
from creche.work.doubts import Doubts, Shared
from creche.work.files import Files

_MOST_PASSES = 6  # Over the gates, in one round. Each but the last ends with a tool's edit.
_MOST_UNTRIED_ROUNDS = 2  # One to declare a dependency, and one to mend its name or its version.


class Objection(NamedTuple):
    """What a gate has against the work. Plain text will do for one too."""

    text: str
    title: str = "Fix"  # Of the round that it leads to,
    is_counted: bool = True  # and whether that uses up one of the work's `rounds`.


class Gate:
    """A gate that tells the author its terms beforehand, and records its own verdicts.

    Any async function of the work is a gate too, and has its verdicts recorded for it.
    """

    needs_message = False  # Whether the author is to write a commit's message in its report.

    def terms(self, work: "Work") -> str | None:
        return None

    def rehearsal(self) -> str | None:
        """A command with which the author can see whether this gate would object."""
        return None

    def installs(self, work: "Work") -> bool:
        """Whether it installs the dependencies that the work declares."""
        return False

    async def __call__(self, work: "Work") -> Objection | str | None:
        raise NotImplementedError


AnyGate = Callable[["Work"], Awaitable[Objection | str | None]]


class Work:
    """One task, with its author, its files and all that has been decided about it."""

    def __init__(
        self,
        ctx: Context,
        author: Agent[Any],
        rounds: int = 3,
        *,
        name: str | None = None,
        instructions: str | None = None,
        context: str | None = None,
        background: str | None = None,
        worktree: Worktree | None = None,
        since: Checkpoint | None = None,
        shared: Shared | None = None,
    ) -> None:
        """`author` has the task as its prompt.

        `instructions` hold for every task of the project, and `context` is what this one is a part
        of. A reviewer gets both. `background` is for the author alone.

        `name` tells the work from others of its run. In a `worktree`, what a check writes is taken
        back. It starts from `since`, or else from the files as they are. Works that are done in one
        folder take the same `shared`.
        """
        if author.output not in (None, str):
            raise ValueError("the author of a Work answers with its report, so drop `output`")
        if rounds < 1:
            raise ValueError(f"a Work needs at least one round, not {rounds!r}")
        self.ctx = ctx
        self.author = replace(author, cwd=author.cwd or worktree.path) if worktree else author
        self.rounds = rounds
        self.name = name
        self.headline = author.prompt.strip().partition("\n")[0]
        self.brief = wording.of_brief(instructions, context)
        self.context = context
        self.background = background
        self.worktree = worktree
        self.task = author.prompt  # With what the person adds to it.
        title = f"checkpoint for {name or self.headline}" if shared else None
        self.files = Files(ctx, self.author.cwd, title, since=shared.since if shared else since)
        self.doubts = Doubts(self.files, shared)
        self.verdicts: list[Verdict] = []
        self.approved: object = None  # What the reviewer had before it, when it last approved.
        self.message: str | None = None  # Of its commit, if it is to have one.

        self.round = 0
        self.account = Account()  # Of the latest round,
        self.writer: str | None = None  # the agent that did it, unless that was the host,
        self.denied: tuple[str, ...] = ()  # and what it was refused.
        self._untried_rounds: list[int] = []  # Those that declared what they could not install.
        self._is_stuck = False
        self._idle_rounds = 0  # The latest in a row, in which the author found nothing to do.
        self._from_person: Objection | None = None
        self._edits: list[str] = []  # What tools have changed since the author did, in words.
        self._warned: set[str] = set()

    async def satisfy(self, gates: Sequence[AnyGate], *, defer: bool = False) -> None:
        """Go on until no gate objects. Called again, it judges first, and has its `rounds` anew.

        Raises TaskFailed if the work fails, and Rejected if the person declines it. With `defer`,
        what only a person can accept is left for `offer`.
        """
        rounds_left = self.rounds
        try:
            if not self.round:
                rounds_left -= 1
                await self._do_round(gates, None)
            while objection := await self._first_objection(gates, defer):
                if objection.is_counted:
                    self._require_hope(objection, rounds_left)
                    rounds_left -= 1
                await self._do_round(gates, objection)
        except TaskFailed as error:
            self.end("failed", str(error))
            raise
        if not defer:
            self._conclude()

    @property
    def changes(self) -> Changes | None:
        """What has changed since its start. None outside git, and before the first round."""
        return self.files.changes

    @property
    def since(self) -> Checkpoint | None:
        """The files that it rests on."""
        return self.files.since

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The files as its author left them, which are those that the gates judge."""
        return self.files.now

    @property
    def flaky(self) -> set[str]:
        """The tests that have failed and then passed, in any round."""
        return self.doubts.flaky

    @property
    def is_empty(self) -> bool:
        """Whether the author has changed nothing."""
        changes = self.files.changes
        finds_nothing = self.account.outcome == "nothing-to-do"
        if changes is None:
            return finds_nothing
        if self.worktree:  # All there is the author's, though a merge may have renamed it.
            return not changes.files
        if self.doubts.shared and finds_nothing and self.round == 1:
            return True  # What changed meanwhile is its neighbours' work.
        return self.files.authored.isdisjoint(file.path for file in changes.files)

    @property
    def summary(self) -> str:
        """What has changed, and what the tests show of it, a sentence to a line."""
        lines = [self.files.changes.summary] if self.files.changes else []
        if tests := self.doubts.tests:
            # With no change there is nothing for a test to show.
            lines += wording.remarks_on(replace(tests, proof="unknown") if self.is_empty else tests)
        if self.dependencies:
            lines.append(f"New dependencies: {'; '.join(self.dependencies)}.")
        return "\n".join(lines)

    @property
    def dependencies(self) -> tuple[str, ...]:
        """Those that it adds or changes, each with its version and its manifest."""
        return self.files.changes.dependencies if self.files.changes else ()

    @property
    def proof(self) -> str:
        """Whether a test shows the change, as in `Tests.proof`."""
        tests = self.doubts.tests
        return tests.proof if tests else "unknown"

    @property
    def in_doubt(self) -> str:
        """The secrets, changed tests and possible tricks that nobody has settled, in words."""
        doubts = self.doubts
        account = self.account
        reasons = account.changed_tests or f"It gave none, and said: {account.summary}"
        return wording.of_doubts(
            doubts.disputed,
            doubts.tricks,
            secrets=doubts.strays.secrets,
            summary=account.summary,
            checks=doubts.checks.values(),
            reasons=reasons,
        )

    def last(self, gate: str) -> Verdict:
        """A gate's latest verdict. Raises LookupError if it has given none."""
        return [verdict for verdict in self.verdicts if verdict.gate == gate][-1]

    def title(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text

    def require_worktree(self) -> Worktree:
        if self.worktree is None:
            raise ValueError("only work in a worktree can be updated or land: give it `worktree`")
        return self.worktree

    async def keep_edits(self, gate: str, tool: str) -> list[str]:
        """Keep what a gate's `tool` has just written, as a part of the work. Gives the paths.

        If there are any, and the gate does not object, all the gates judge again.
        """
        effect_id = self.ctx.last_effect_id
        paths = await self.files.take_edits(self.worktree)
        if paths:
            edit = f"{tool} changed {wording.named(paths)}."
            self._edits.append(edit)
            self.record(gate, "passed", effect_id=effect_id, text=edit)
        return paths

    def excusing(self, text: str) -> Objection:
        """An objection that uses up no round, if the author could not try a new dependency."""
        return Objection(text, is_counted=not self._is_untried)

    def record(self, gate: str, outcome: Any, **fields: Any) -> None:
        """Journal a verdict on the files as they stand. `fields` are those of a Verdict."""
        verdict = Verdict(
            work=self.name or self.headline,
            title=self.headline,
            gate=gate,
            outcome=outcome,
            round=self.round,
            tree=self.files.now.tree if self.files.now else None,
            **fields,
        )
        self.verdicts.append(verdict)
        self.ctx.record(verdict)

    def end(
        self, outcome: Literal["accepted", "unneeded", "failed", "declined"], reason: str = ""
    ) -> None:
        """Journal how the work stands, once its gates have had their say, unless that is done."""
        latest = [(verdict.gate, verdict.outcome) for verdict in self.verdicts[-1:]]
        if latest != [("work", outcome)]:
            tests = self.doubts.tests
            self.record("work", outcome, text=reason, tests=tests, dependencies=self.dependencies)

    def warn(self, text: str) -> None:
        """Give the run a warning about this work, once."""
        if text not in self._warned:
            self._warned.add(text)
            self.ctx.warn(self.title(text))

    async def ask(self, gate: str, question: str) -> bool:
        """Ask the person, who also sees all that is in doubt, and accepts that by approving.

        Gives whether they approve. Any feedback becomes the next objection, whatever the gate
        that asks then gives. Raises Rejected if they reject it with none.
        """
        how = (
            "Reject it with feedback to have it fixed, or without to decline the work. "
            "Feedback with an approval goes to the author too, for one more round."
        )
        about = f'{self.name}, "{self.headline:.80}": ' if self.name else ""
        asked = wording.quoted(wording.paragraphs(question, self.in_doubt))
        answer = await self._put(gate, about + question, how, required="feedback")
        if answer.feedback:
            self._add(answer.feedback)
            words = "approve, and add" if answer.approved else "reject it, and say"
            objection = f"The person was asked:\n{asked}\n\nThey {words}: {answer.feedback}"
            self._from_person = Objection(objection, is_counted=False)
        return answer.approved

    async def offer(self, question: str) -> str | None:
        """Ask the person last of all, as `ask` does. Gives their note, or raises Rejected."""
        how = "No agent works on it after this, so feedback is only kept as a note."
        answer = await self._put("review", question, how, required=True)
        self._conclude()
        return answer.feedback

    def accept(self, changed: Sequence[ChangedTests], by: str, quotes: Iterable[str] = ()) -> None:
        """Take changes to old tests as required by the task, on the strength of the last effect."""
        self.doubts.accept(changed)
        self.record(
            "changed tests",
            "passed",
            by=by,
            effect_id=self.ctx.last_effect_id,
            text=wording.bulleted(map(wording.of_changed_tests, changed)),
            notes=tuple(quotes),
        )

    def send_back(self) -> Objection:
        """The objection to the disputed changes of tests."""
        self.doubts.was_sent_back = True
        disputed = wording.bulleted(map(wording.of_changed_tests, self.doubts.disputed))
        self.record("changed tests", "objected", text=disputed)
        feedback = [result.feedback for result in self.doubts.checks.values()]
        return Objection(author_prompt.against_changed_tests(disputed, feedback), is_counted=False)

    @property
    def _is_untried(self) -> bool:
        return self.round in self._untried_rounds[:_MOST_UNTRIED_ROUNDS]

    def _until_installed(self, gates: Sequence[AnyGate]) -> Sequence[AnyGate]:
        """The gates up to the first that installs dependencies, or none if none does."""
        for count, gate in enumerate(gates, 1):
            if isinstance(gate, Gate) and gate.installs(self):
                return gates[:count]
        return ()

    async def _do_round(self, gates: Sequence[AnyGate], objection: Objection | None) -> None:
        declared = set(self.dependencies)
        before = await self.files.before_round()
        if not (self.round or self.doubts.shared):
            before = self.files.since  # What has changed since then is the work's too.
        self.round += 1
        self._from_person = None
        done = await self.ctx.task(self._task_for(gates, objection), detailed=True)
        effect_id = self.ctx.last_effect_id
        self.account = Account.read(done.value)
        self.writer = done.adapter
        for words in done.told:
            self._add(words)

        written = await self.files.after_round(before)
        is_idle = written == set()
        if not is_idle:
            self.doubts.reopen(written or set())
        finds_nothing = self.account.outcome == "nothing-to-do" and not written
        self._idle_rounds = self._idle_rounds + 1 if finds_nothing else 0
        # Where it cannot be told who wrote what, the sign is the same refusal again.
        is_unclear = written is None or self.doubts.shared is not None
        is_refused_again = not set(done.denied).isdisjoint(self.denied)
        self._is_stuck = bool(done.denied) and (is_idle or (is_unclear and is_refused_again))
        self.denied = done.denied

        is_offline = self.author.access != "full"
        if is_offline and set(self.dependencies) - declared and self._until_installed(gates):
            self._untried_rounds.append(self.round)

        by = self.writer or "host"
        self.record("author", self.account.outcome, by=by, effect_id=effect_id, text=done.value)
        if self.account.outcome == "cannot" and not self._is_untried:
            raise TaskFailed(f"{self.account.summary}\nThe author says that it cannot be done.")

    def _task_for(self, gates: Sequence[AnyGate], objection: Objection | None) -> Agent[Any]:
        place = author_prompt.place_of(
            self.author,
            is_private=self.worktree is not None,
            is_shared=self.doubts.shared is not None,
        )
        prompt = author_prompt.for_author(
            self.task,
            brief=self.brief,
            place=place,
            background=self.background,
            terms=[gate.terms(self) for gate in gates if isinstance(gate, Gate)],
            standing=objection
            and author_prompt.standing_of(self.account, self.files, objection.text),
            is_committed=any(isinstance(gate, Gate) and gate.needs_message for gate in gates),
        )
        title = self.title(objection.title if objection else "Implement")
        if self.author.title:
            title = self.author.title.replace("{round}", str(self.round))
        check = self.author.check or _rehearsal_of(gates)
        return replace(self.author, prompt=prompt, title=title, check=check)

    async def _first_objection(self, gates: Sequence[AnyGate], defer: bool) -> Objection | None:
        if self.account.outcome in ("not-done", "cannot"):
            if not self._is_untried:
                return Objection(author_prompt.NOT_DONE)
            objection = await self._judged_by_all(self._until_installed(gates))
            return objection or self.excusing(author_prompt.NOW_INSTALLED)
        if objection := await self._judged_by_all(gates):
            return objection
        if self.doubts.disputed and not self._from_person:
            if not self.doubts.is_for_person:
                return self.send_back()
            if not defer:
                await self.ask("changed tests", "Accept the changed tests?")
        if self.doubts.strays.secrets and not (self._from_person or defer):
            await self.ask("clean", "Let this change hold a secret?")
        return self._from_person

    async def _judged_by_all(self, gates: Sequence[AnyGate]) -> Objection | None:
        self._edits = []
        for _ in range(_MOST_PASSES):
            earlier_edits = len(self._edits)
            for gate in gates:
                if objection := self._from_person or await self._judged_by(gate):
                    return objection
                if len(self._edits) > earlier_edits:
                    break
            else:
                return None
        text = author_prompt.against_endless_edits(self._edits)
        self.record("fix", "objected", text=text)
        return Objection(text)

    async def _judged_by(self, gate: AnyGate) -> Objection | None:
        said = await gate(self)
        if not isinstance(said, Objection | str | None):
            raise TypeError(f"a gate gives the text of an objection, or None, and not {said!r}")
        objection = Objection(said) if isinstance(said, str) else said
        if objection and not objection.text:  # As is the `feedback` of a check that has passed.
            objection = None
        if not isinstance(gate, Gate):
            name = getattr(gate, "__name__", type(gate).__name__).strip("_").replace("_", " ")
            outcome = "objected" if objection else "passed"
            self.record(name, outcome, text=objection.text if objection else "")
        return objection

    def _require_hope(self, objection: Objection, rounds_left: int) -> None:
        """Raises TaskFailed if another round would get no further, or may not be paid for."""
        if self._is_stuck:
            how = "in its settings" if self.author.access == "full" else "with `-i access=full`"
            raise TaskFailed(
                f"The agent was refused `{'`, `'.join(self.denied)}` and got nowhere. "
                f"Do that yourself, or allow it {how}. {objection.text}"
            )
        if self._idle_rounds >= 2:
            raise TaskFailed(
                f"{self.account.summary}\nThe author has twice found nothing to do, and yet: "
                f"{objection.text}"
            )
        if not rounds_left:
            rounds = "1 round" if self.round == 1 else f"{self.round} rounds"
            why = self.account.summary if self.account.outcome == "not-done" else objection.text
            raise TaskFailed(f"It is not done after {rounds}. {why}")

    async def _put(
        self, gate: str, question: str, how: str, required: Literal[True, "feedback"]
    ) -> Answer:
        """Put a question to the person, and act on their answer."""
        doubts = self.doubts
        text = wording.paragraphs(question, self.in_doubt, how)
        changes = self.files.changes
        try:
            answer = await self.ctx.breakpoint(
                text, by="person", required=required, changes=changes
            )
        except Rejected as rejection:
            reason = (
                f'A person said no to "{question.splitlines()[0]}" {rejection.feedback}'.strip()
            )
            self.record(gate, "objected", by="person", effect_id=self.ctx.last_effect_id)
            self.end("declined", reason)
            raise Rejected(reason) from None

        source = {"by": "person", "effect_id": self.ctx.last_effect_id}
        if not answer.approved:
            self.record(gate, "objected", text=answer.feedback, **source)
            return answer
        if gate != "changed tests":  # Accepting them records that.
            self.record(gate, "passed", notes=tuple(filter(None, [answer.feedback])), **source)
        doubts.answer(doubts.tricks)
        for secret in wording.of_strays(doubts.strays.secrets):
            self.warn(f"A person allowed this. {secret}")
        doubts.strays.allow_secrets()
        if disputed := doubts.disputed:
            self.accept(disputed, by="person")
            paths = dict.fromkeys(changed.path or "its tests" for changed in disputed)
            self.warn(f"A person accepted changes to {wording.named(list(paths))}.")
        return answer

    def _conclude(self) -> None:
        for trick in self.doubts.tricks:
            self.warn(f"Nobody has answered for what may be a trick. {wording.of_trick(trick)}")
        if self.approved is None:
            for stray in wording.of_strays(self.doubts.strays.others):
                self.warn(f"The author was told of this, and left it. {stray}")
        if self.is_empty and self.approved is None:
            self.warn(f"No file was changed. The author says: {self.account.summary}")
        self.end("unneeded" if self.is_empty else "accepted")

    def _add(self, words: str) -> None:
        self.task += f"\n\nThe person has added this. {words}"


def _rehearsal_of(gates: Sequence[AnyGate]) -> str | None:
    """One command that runs those of all the gates, until one fails."""
    commands = [line for gate in gates if isinstance(gate, Gate) and (line := gate.rehearsal())]
    if len(commands) > 1:
        return " && ".join(f"sh -c {shlex.quote(command)}" for command in commands)
    return commands[0] if commands else None
