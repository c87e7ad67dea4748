"""One piece of work, simulated, in a folder that the scripted author really changes."""

from typing import NamedTuple

from creche import Agent, ChangedTests, Changes, CheckResult, FileChange, TaskResult, Tests
from creche.protocol.journal.changes import GitTree, Snapshot
from creche.testing import InTurn, simulate
from creche.work import Passes, Reviewed, Work

TASK = "Round prices\n\nRound half up, to whole cents. Keep the API."
CHECKED = (Passes("pytest"),)
REVIEWED = (Passes("pytest"), Reviewed())
BROKEN = ChangedTests("test_price.py", "broken", ("test_half",))


def passing(*tricks, **tests):
    tests = {"runners": ("pytest",), "total": 3, "passed": 3} | tests
    return CheckResult(0, guarded=True, tests=Tests(**tests), tricks=tricks)


def weakened(*changed):
    """It passes only with these old tests changed."""
    tests = Tests(runners=("pytest",), changed=changed)
    paths = tuple(each.path for each in changed)
    return CheckResult(1, "1 failed", weakened=True, guarded=True, protected=paths, tests=tests)


def approval(**fields):
    return {"approved": True, "findings": []} | fields


def finding(*texts, **fields):
    return {"approved": False, "findings": list(texts)} | fields


def quoting(quote, number=1):
    return approval(changed_tests=[{"number": number, "quote": quote}])


GREEN = passing()
RED = CheckResult(1, "2 failed")
WEAKENED = weakened(BROKEN)
APPROVED = approval()


class Round(NamedTuple):
    """What an author does in one round."""

    says: str = "Done."
    writes: tuple[str, ...] = ("price.py",)
    denied: tuple[str, ...] = ()
    told: tuple[str, ...] = ()
    by: str = "ann"


EDIT = Round()
IDLE = Round(writes=())
EDIT_TEST = Round("Changed tests: test_half, as halves go up now", ("price.py", "test_price.py"))


class Folder:
    """Answers for checkpoints and changes. The same files have the same tree, as in git."""

    def __init__(self):
        self.writes = []  # Its tree is how many there have been.

    def checkpoint(self, effect):
        return Snapshot("/project", "", {"": GitTree(str(len(self.writes)), "")})

    def changes(self, effect):
        start = int(effect.request.since.trees[""].id)
        end = int(effect.request.to.trees[""].id) if effect.request.to else None
        paths = sorted(set(self.writes[start:end]))
        files = tuple(FileChange(path, "modified", 1) for path in paths)
        return Changes(files=files, diff="\n".join(f"+a line of {path}" for path in paths))


class Stage:
    def __init__(self, host):
        self.host = host
        self.folder = Folder()
        self.author = "host" if host else "ann"  # As verdicts name it.

    def play(self, gates, *rounds, task=TASK, most=3, agents=("ann", "bob"), **script):
        """Simulate one work, whose author does these rounds and no more."""

        async def process(inputs, ctx):
            work = Work(ctx, Agent(task), most)
            await work.satisfy(gates)
            return work.summary

        return self.run(process, *rounds, agents=agents, **script)

    def run(
        self,
        process,
        *rounds,
        agents=("ann", "bob"),
        check=GREEN,
        review=APPROVED,
        person=(),
        **more,
    ):
        """A list of checks or reviews is given in turn, and so are the person's answers."""
        authors = InTurn(*map(self._round, rounds))
        checks = InTurn(*check) if isinstance(check, list) else check
        reviews = InTurn(*map(_signed, review)) if isinstance(review, list) else _signed(review)
        answers = InTurn(*person)

        def answer(effect):
            if effect.kind == "agent":
                return reviews if effect.request.access == "read" else authors
            return checks if effect.kind == "shell" else answers

        script = {"": answer, "checkpoint": self.folder.checkpoint, "changes": self.folder.changes}
        return simulate(process, None, script | more, agents=agents, host=self.host)

    def _round(self, round):
        def work(effect):
            if isinstance(round, Exception):
                return round
            self.folder.writes += round.writes
            adapter = None if self.host else round.by
            return TaskResult(round.says, adapter, denied=round.denied, told=round.told)

        return work


def _signed(review):
    """A review by the agent that was asked, unless it says whose it is."""
    if isinstance(review, dict):
        return lambda effect: TaskResult(review, effect.request.adapter or "bob")
    return review


def steps(run):
    return [e.title for e in run.effects if e.kind in ("agent", "shell", "breakpoint")]


def titled(run, start):
    return [effect for effect in run.effects if effect.title.startswith(start)]


def questions(run):
    return [effect for effect in run.effects if effect.kind == "breakpoint"]


def verdicts(run, gate):
    return [verdict for verdict in run.verdicts if verdict.gate == gate]


def ending(run):
    """How the journal says that the work has ended."""
    [verdict] = verdicts(run, "work")
    return verdict.outcome


def lacking(text, *parts):
    """Those of the parts that the text does not have."""
    return [part for part in parts if part not in text]
