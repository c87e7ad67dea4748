"""Journals written by hand, for runs that would take too long to make."""

import msgspec
from msgspec.structs import replace

from creche import Tests, Verdict
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.failure import Failure
from creche.protocol.present.report.summary import Circumstances, report_of

RUN = "3fa91c07b2e4"


class Journal:
    def __init__(self, name="flow"):
        self.events, self.asked = [], 0
        source = ev.Source(f"{name}.py", "process")
        self.add(ev.RunStarted(RUN, source, None, "/project", "agent-platform", 0))

    def add(self, *events):
        for event in events:
            seq = len(self.events) + 1
            self.events.append(replace(event, seq=seq, at=1.8e9 + seq))

    def ask(self, request, branch=""):
        self.asked += 1
        key, route = f"{RUN}-{self.asked}", fx.route_of(request, "agent-platform")
        about = (request.kind, fx.title_of(request), isinstance(request, fx.Task), route)
        place = f"{branch}{self.asked}"
        self.add(ev.EffectRequested(key, *about, place, fx.fingerprint(request), request))
        return key

    def do(self, request, value, branch="", **more):
        key = self.ask(request, branch)
        if isinstance(request, fx.AgentRequest):
            by = request.adapter or "ann"
            self.add(
                ev.DispatchStarted(key, by),
                ev.CostRecorded(key, Cost(usd=0.25, input_tokens=900, output_tokens=100), by),
            )
        if isinstance(value, Failure):
            self.add(ev.EffectFailed(key, value))
        else:
            self.add(ev.EffectResolved(key, value, **more))
        return key

    def check(self, code, title="Check", branch="", cwd=None, **more):
        request = fx.ShellRequest("make test", title, cwd=cwd, guard=fx.Guard())
        return self.do(request, {"exitCode": code, "guarded": True, **more}, branch)

    def judge(self, gate, outcome, effect_id=None, work="T1", **more):
        verdict = Verdict(work=work, gate=gate, outcome=outcome, effect_id=effect_id, **more)
        self.add(ev.Judged(verdict))

    def report(self, output=msgspec.UNSET, files=(), files_unknown=None):
        """With an `output`, of the run as completed."""
        if output is not msgspec.UNSET:
            self.add(ev.RunEnding("completed", output), ev.RunCompleted(output))
        known = Circumstances(1.8e9 + len(self.events), files, files_unknown)
        return report_of([self.events], known)


def tickets(count, has_verdicts=False):
    """The report of a run that lands tickets on a branch. Every tenth fails."""
    journal, rows = Journal("tickets"), []
    for n in range(1, count + 1):
        name, branch, cwd, fails = f"T{n}", f"1.{n}.", f"/worktrees/{n}", n % 10 == 0
        title = f"Handle case {n} of the parser without a crash"
        worktree = journal.do(fx.WorktreeRequest("create"), cwd, branch)
        for step, code in (("Implement", 1), ("Fix", int(fails))):
            for _ in range(5):
                journal.do(fx.CheckpointRequest(cwd), None, branch)
            journal.do(fx.AgentRequest("Do it.", f"{name}: {step}", cwd=cwd), "Done. " * 50, branch)
            journal.check(code, f"{name}: Check", branch, cwd, stdout="FAILED test_case\n" * 9)
        row = {"id": name, "title": title, "status": "merged", "commit": None, "reason": ""}
        if fails:
            row |= {"status": "failed", "reason": "The check fails:\n" + "assert 1 == 2\n" * 9}
            journal.add(ev.Logged(f"{name} failed. {row['reason']}", True, branch))
        else:
            review = fx.AgentRequest(
                "See.", f"{name}: Review", adapter="bob", access="read", cwd=cwd
            )
            journal.do(review, {"approved": True, "findings": []}, branch)
            row["commit"] = f"{n:03}".ljust(40, "c")
            files = (FileChange(f"cases/{n}.py", "added", 9), FileChange("a.py", "modified", 2, 1))
            land = fx.WorktreeRequest("land", worktree, branch="night", message=f"{name}: {title}")
            journal.do(land, row["commit"], branch, files=files)
            journal.add(ev.Logged(f"{name} has landed."))
        if has_verdicts:
            account = f"{name} is handled. " * 50
            row |= {"proof": "tests", "summary": account, "notes": [f"{name} is odd."]}
            journal.judge("author", "done", work=name, text=account)
            journal.judge("review", "passed", work=name, notes=(f"{name} is odd.",))
            end = "failed" if fails else "accepted"
            journal.judge("work", end, work=name, text=row["reason"], tests=Tests(proof="tests"))
        rows.append(row)
    return journal.report({"branch": "night", "tickets": rows, "summary": "Most are merged."})
