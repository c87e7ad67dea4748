"""An author that is a shell script, and a reviewer that approves anything, on a real project."""

import json

import trio

from creche.protocol import wire
from tests.lab import FakeAgent, Lab

APPROVAL = {"approved": True, "findings": []}


class Team:
    """Runs the built-ins. A task's script is run in each of its rounds, and prints the report."""

    def __init__(self, machine):
        self.lab = Lab(machine.root)
        self.lab.env = machine.env
        self.author = FakeAgent("author", self._write)
        self.reviewer = FakeAgent("reviewer", json.dumps(APPROVAL))
        self.scripts = {}

    @property
    def reviews(self):
        """All that the reviewer has been told."""
        return [job.prompt for job in self.reviewer.jobs]

    async def backlog(self, check, tickets, *, in_order=True, **inputs):
        """`tickets` has each one's script by its title. Each comes after the one before."""
        self.scripts = tickets
        listed = [{"id": f"T{n}", "title": title} for n, title in enumerate(tickets, 1)]
        for earlier, later in zip(listed, listed[1:] if in_order else (), strict=False):
            later["after"] = [earlier["id"]]
        file = self.lab.project.parent / "tickets.json"
        file.write_text(json.dumps(listed))
        agents = {"agents": ["author"], "reviewer": "reviewer"}
        return await self.run("backlog", {"tickets": str(file), "check": check} | agents | inputs)

    async def until(self, check, goal, script, **inputs):
        self.scripts = {goal: script}
        return await self.run("until", {"goal": goal, "check": check} | inputs)

    async def verdicts(self, view, gate):
        verdicts = (event.verdict for event in await self.lab.events(view, "judged"))
        return [verdict for verdict in verdicts if verdict.gate == gate]

    async def reject(self, view):
        """Say no to the run's question, as a person."""
        await self._answer(view, {"approved": False})

    async def approve(self, view):
        """Say yes to it, and give the run's next view."""
        await self._answer(view, {"approved": True})
        return await self._at_rest(view)

    async def _answer(self, view, answer):
        [question] = view.pending_effects
        await self.lab.ask(wire.Post(question.effect_id, answer, caller=self.lab.caller()))

    async def run(self, name, inputs):
        """The run's view, once it has ended or has asked a person."""
        rounds = {} if name == "best-of" else {"rounds": 1}
        return await self._at_rest(await self.lab.start(name, rounds | inputs, None, hostless=True))

    async def _at_rest(self, started):
        while True:
            change = self.lab.published.next_change()
            view = await self.lab.show(started)
            if view.status in ("completed", "failed", "paused") or question_of(view):
                return view
            await change.wait()

    async def _write(self, job, context, report):
        script = self.scripts[job.prompt.partition("\n")[0]]
        done = await trio.run_process(
            ["sh", "-ec", script],
            cwd=context.cwd,
            env={**context.env, "PROMPT": job.prompt},
            capture_stdout=True,
        )
        return done.stdout.decode() or "Done. All tests pass."


def question_of(view):
    """What the run asks a person, if anything."""
    return next((e.prompt for e in view.pending_effects if e.kind == "breakpoint"), None)
