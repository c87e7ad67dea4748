"""`backlog` on a real repository. Each ticket says, as a shell script, what its agent does."""

import re
import subprocess
from collections import Counter

import pytest
import trio

from creche._tickets.standing import RunRecord, standings
from creche.adapters import AgentError
from creche.protocol import wire
from creche.protocol.journal.cost import Budget, Cost
from creche.tickets import Ticket
from tests.lab import FakeAgent

PROJECT = """
    git init -q -b main; git config user.name Pat; git config user.email pat@localhost
    printf 'one\\n' > list.txt; echo cache/ > .gitignore
    printf 'echo run >> litter; ! ls | grep broken && sh needs\\n' > check.sh; : > needs
    git add .; git commit -qm First; echo mine > uncommitted.txt
"""
APPROVAL = '{"approved": true, "findings": []}'


class Night:
    """A ticket's line `Implement: SCRIPT` is run for that task, and its output is the answer."""

    def __init__(self, lab):
        self.lab, self.tasks, self.prompts = lab, Counter(), []
        self.agents = [FakeAgent(name, self._act) for name in ("ann", "bob")]
        self.sh(PROJECT)

    def sh(self, script):
        options = {"cwd": self.lab.project, "env": self.lab.env, "text": True}
        return subprocess.check_output(["sh", "-ec", script], **options).strip()

    async def start(self, tickets, budget=None, **inputs):
        (self.lab.project.parent / "tickets.md").write_text(tickets)
        inputs = {"tickets": "../tickets.md", "check": "sh check.sh", **inputs}
        options = {"hostless": True, "budget": budget or Budget()}
        return await self.lab.start("backlog", inputs, None, **options)

    async def run(self, tickets, **inputs):
        return await self.lab.wait(await self.start(tickets, **inputs))

    async def run_on(self, path, **inputs):
        inputs = {"tickets": path, "check": "sh check.sh", **inputs}
        return await self.lab.wait(await self.lab.start("backlog", inputs, None, hostless=True))

    async def question(self, view, words):
        while True:
            change = self.lab.published.next_change()
            for effect in (await self.lab.show(view)).pending_effects:
                if words in effect.prompt:
                    return effect
            await change.wait()

    async def logged(self, view, words):
        while True:
            change = self.lab.published.next_change()
            if any(words in event.text for event in await self.lab.events(view, "logged")):
                return
            await change.wait()

    def subjects(self, view):
        return self.sh(f"git log --reverse --format=%s main..{view.output['branch']}").splitlines()

    async def _act(self, job, context, report):
        prompt = job.prompt
        kind = "Implement"
        for words, name in (
            ("Fix this.", "Fix"),
            ("These conflict", "Resolve"),
            ("Review this", "Review"),
        ):
            kind = name if words in prompt else kind
        self.tasks[re.search(r"[A-Z]\w+(?=\n)", prompt)[0], kind] += 1
        self.prompts.append(prompt)
        script = found[1] if (found := re.search(f"^{kind}: (.*)", prompt, re.MULTILINE)) else ""
        options = {
            "cwd": context.cwd,
            "env": {**context.env, "PROMPT": prompt},
            "capture_stdout": True,
        }
        said = (await trio.run_process(["sh", "-ec", script], **options)).stdout.decode().strip()
        if said == "limit":
            raise AgentError("rate_limited", "Limited.", self.lab.now() + 3600)
        return said or (APPROVAL if kind == "Review" else "Done.")


@pytest.fixture
async def night(lab):
    night = Night(lab)
    async with lab.open(*night.agents):
        yield night


def statuses(view):
    assert view.status == "completed", view
    return {ticket["title"]: ticket["status"] for ticket in view.output["tickets"]}


async def test_tickets_land_in_order_one_commit_each_and_the_checkout_is_untouched(night, lab):
    state = "git status --porcelain; git rev-parse HEAD main; cat .git/HEAD .git/index | cksum"
    before = night.sh(f"git status -s > /dev/null; {state}")
    view = await night.run(
        """
        - Second (after: First)
          Implement: cp first second
        - First
          Implement: test -e ready; echo 1 > first; git add first; git commit -qm Mine
        - [x] Old
        - Aside
          Implement: echo 3 > aside
        """,
        setup="echo made > ready",
        finish='git rev-list --count main.."$CRECHE_BRANCH" > "$HOME/finished"',
    )

    assert statuses(view) == {"Second": "merged", "First": "merged", "Aside": "merged"}
    branch = view.output["branch"]
    assert (branch, view.warnings) == (f"creche/{view.run_id}", ())
    subjects = night.subjects(view)
    assert sorted(subjects) == ["Aside", "First", "Second"]
    assert subjects.index("First") < subjects.index("Second")
    assert night.sh(f"git diff --name-only main {branch}").split() == ["aside", "first", "second"]
    assert {t["commit"] for t in view.output["tickets"]} == set(
        night.sh(f"git rev-list main..{branch}").split()
    )
    assert night.sh(f"git log -1 --format=%an {branch}; cat ~/finished") == "Pat\n3"
    assert night.sh(state) == before
    assert night.sh("git branch --format='%(refname:short)'").split() == [branch, "main"]
    assert not list(night.lab.home.path.glob("runs/*/*/.git"))
    assert set(night.tasks.values()) == {1}
    assert [{job.access for job in agent.jobs} for agent in night.agents] == [{"edit"}, {"read"}]


async def test_a_conflict_goes_back_to_the_agent_until_no_marker_is_left(night):
    night.sh("mkfifo ~/meeting")  # So that each begins before the other has landed.
    resolve = "if test -e ~/tried; then sed -i '/^[<|=>]/d' list.txt; fi; touch ~/tried"
    view = await night.run(
        f"""
        - Left
          Implement: echo > ~/meeting; echo a >> list.txt
          Resolve: {resolve}
        - Right
          Implement: cat ~/meeting; echo b >> list.txt
          Resolve: {resolve}
        """,
        setup="! grep '<<<' list.txt && mkdir cache",
        check="test -d cache",
    )

    assert set(statuses(view).values()) == {"merged"}
    lines = night.sh(f"git show {view.output['branch']}:list.txt").splitlines()
    assert sorted(lines) == ["a", "b", "one"]
    assert sum(n for (_, kind), n in night.tasks.items() if kind == "Resolve") == 2


async def test_what_lands_is_checked_with_the_others_and_without_ignored_files(night):
    view = await night.run(
        """
        - Cached
          Implement: git init -q cache/x; echo 'test -e cache/x -o -e x' > needs
          Fix: touch x
        """
    )
    assert statuses(view) == {"Cached": "merged"} and night.tasks["Cached", "Fix"] == 1
    assert "deletes whatever git ignores" in night.prompts[1]
    assert night.tasks["Cached", "Review"] == 1


async def test_a_failure_holds_up_only_its_followers_and_a_second_run_does_what_is_left(night, lab):
    tickets = """
        - Bad
          Implement: touch work broken
        - Follower (after: Bad)
          Implement: touch follower
        - Good
          Implement: touch good
          Review: test -e fixed || echo '{"approved": false, "findings": ["Unfixed."]}'
          Fix: touch fixed
        - Idle
          Review: test -e idle || echo '{"approved": false, "findings": ["Undone."]}'
    """
    view = await night.run(tickets, rounds=2)
    wanted = {"Bad": "failed", "Follower": "blocked", "Good": "merged", "Idle": "failed"}
    assert statuses(view) == wanted and len(view.warnings) == 3
    bad, _, _, idle = view.output["tickets"]
    assert f"creche/{view.run_id}-1" in bad["reason"] and "broken" in bad["reason"]
    assert "Undone." in idle["reason"] and "branch" not in idle["reason"]
    kept = night.sh(f"git diff --name-only main creche/{view.run_id}-1")
    assert kept.split() == ["broken", "work"]
    assert (night.tasks["Bad", "Fix"], night.tasks["Follower", "Implement"]) == (1, 0)
    # Once it no longer comes after the failed one, nothing blocks it.
    freed = Ticket("2", "Follower", "Implement: touch follower")
    assert standings([freed], {}, [RunRecord(await lab.events(view))])[0].status == "open"

    tickets = tickets.replace("work broken", "work")
    again = await night.run(
        "        - [ ] Newer\n          Implement: touch new" + tickets, rounds=1
    )
    assert again.output["branch"] == view.output["branch"]
    assert statuses(again) == wanted | dict.fromkeys(["Newer", "Bad", "Follower"], "merged")

    (lab.project.parent / "tickets.md").write_text(tickets + "      Implement: touch idle")
    night.tasks.clear()
    fork = await lab.wait(await lab.ask(wire.Fork(again.run_id, caller=lab.caller())))
    assert set(statuses(fork).values()) == {"merged"} and len(night.subjects(fork)) == 5
    assert {title for title, _ in night.tasks} == {"Idle"}

    night.sh(f"git merge -q --squash {view.output['branch']}; git commit -q --no-edit")
    night.tasks.clear()
    without_idle = tickets.partition("- Idle")[0]
    assert set(statuses(await night.run(without_idle)).values()) == {"merged"} and not night.tasks


async def test_those_that_wait_hold_up_nobody_and_their_work_is_on_a_branch(night, lab):
    ask = "echo 'QUESTION FOR THE PERSON: Hue?'"
    cheat = "touch broken; echo true > check.sh"
    view = await night.start(
        f"""
        - Asker
          Implement: touch half; echo "$PROMPT" | grep -q 'Blue[.]' || {ask}
        - Cheat
          Implement: {cheat}
        - Changer
          Implement: touch unbroken; echo 'test -e unbroken' > check.sh
        - Plain
          Implement: touch plain
        """,
        limit=1,
        rounds=1,
    )
    await night.logged(view, "4 is merged")
    branch = f"creche/{view.run_id}"
    assert night.sh(f"git diff --name-only main {branch}-1") == "half"
    assert night.sh(f"git diff --name-only main {branch}-2").split() == ["broken", "check.sh"]

    person = lab.caller()
    question = await night.question(view, "Hue?")
    await lab.ask(wire.AnswerQuestion(question.effect_id, "Blue.", caller=person))
    await night.logged(view, "1 is merged")
    for title, approved in (("Cheat", False), ("Changer", True)):
        question = await night.question(view, title)
        await lab.ask(wire.Post(question.effect_id, {"approved": approved}, caller=person))
    view = await lab.wait(view)

    assert list(statuses(view).values()) == ["merged", "declined", "merged", "merged"]
    assert night.subjects(view) == ["Plain", "Asker", "Changer"]
    assert any("Review" in p and "The answer: Blue." in p for p in night.prompts)
    report = (await lab.ask(wire.ReportOn(view.run_id))).report
    assert {work.title for work in report.work if work.is_open_failure} == {"2: Check"}
    assert any("accepted changes to check.sh" in warning for warning in view.warnings)


async def test_a_limit_holds_up_nobody_and_a_cancel_keeps_the_work(night, lab):
    view = await night.start(
        "- Limited\n  Implement: touch half; echo limit\n- Plain\n  Implement: touch plain",
        limit=1,
        agents=["ann", "bob"],
        reviewer="bob",
    )
    await night.logged(view, "2 is merged")
    await lab.ask(wire.Cancel(view.run_id, caller=lab.caller()))
    view = await lab.wait(view)
    assert view.status == "cancelled" and f"creche/{view.run_id}-1" in view.warnings[0]
    assert night.sh(f"git diff --name-only main creche/{view.run_id}-1") == "half"


@pytest.mark.parametrize(
    ("tickets", "inputs", "said"),
    [
        ("- A", {"check": "echo Oops; false"}, "fails before any work.*Oops"),
        ("- A", {"setup": "exit 3"}, "setup"),
        ("- A (after 9)", {}, "comes after `9`"),
        ("- A", {"reviewer": "cyd"}, "no agent `cyd`"),
        ("- A", {"branch": "main"}, "`main` is checked out"),
        ("- A", {"branch": "a b"}, "does not take `a b`"),
    ],
)
async def test_what_is_wrong_from_the_start_costs_nothing(night, tickets, inputs, said):
    view = await night.run(tickets, **inputs)
    assert view.status == "failed" and re.search(said, view.error, re.DOTALL), view.error
    assert not night.tasks and night.sh("git branch") == "* main"


async def test_a_ticket_that_two_runs_have_done_lands_once(night, lab):
    ticket = "- Twice\n  Implement: echo x >> list.txt; test -e ~/asked || "
    ticket += "{ touch ~/asked; echo 'QUESTION FOR THE PERSON: Now?'; }"
    first = await night.start(ticket, branch="night")
    question = await night.question(first, "Now?")
    (lab.project.parent / "copy.md").write_text(ticket)
    second = await night.run_on("../copy.md", branch="night")
    await lab.ask(wire.AnswerQuestion(question.effect_id, "Yes.", caller=lab.caller()))
    first = await lab.wait(first)
    [late], [landed] = first.output["tickets"], second.output["tickets"]
    assert (late["status"], late["commit"]) == ("merged", landed["commit"])
    assert "passed" in second.output["summary"] and "passed" not in first.output["summary"]
    assert night.subjects(second) == ["Twice"]


async def test_a_list_that_an_unfinished_run_has_is_refused_however_it_is_named(night, lab):
    first = await night.start(ASKER)
    second = await night.run_on(str(lab.project.parent / "tickets.md"))

    assert second.status == "failed" and f"creche cancel {first.run_id}" in second.error
    assert statuses(await answer_the_asker(night, first)) == {"Asker": "merged"}
    assert night.sh("git branch --list 'creche/*'") == f"creche/{first.run_id}"


async def test_a_ticket_that_is_checked_off_is_still_there_for_its_followers(night):
    first = await night.run("- [ ] Base\n  Implement: touch base")
    view = await night.run(
        "- [x] Base\n  Implement: touch base\n- [ ] Next (after 1)\n  Implement: cp base next"
    )
    assert view.output["branch"] == first.output["branch"]
    assert night.subjects(view) == ["Base", "Next"]


async def test_an_agent_that_commits_on_the_persons_branch_moves_only_its_own_copy(night):
    night.sh("git branch develop")
    stray = "git checkout -q develop; touch a; git add a; git commit -qm A"
    view = await night.run(f"- Stray\n  Implement: {stray}")
    assert night.subjects(view) == ["Stray"] and not view.warnings
    assert night.sh("git rev-parse develop") == night.sh("git rev-parse HEAD")


@pytest.mark.parametrize("agents", [[], ["bob"]])
async def test_a_model_by_agent_reaches_whichever_agent_is_the_author(night, agents):
    models = {"ann": "big", "bob": "small"}
    await night.run("- Modelled\n  Implement: touch a", model=models, agents=agents)

    jobs = [(agent.name, job) for agent in night.agents for job in agent.jobs]
    [(author, model)] = [(name, job.model) for name, job in jobs if job.access == "edit"]
    assert model == models[author]


async def test_a_spent_budget_starts_nothing_more(night):
    tickets = "".join(f"- T{n}\n  Implement: touch {n}\n" for n in range(3))
    view = await night.run(tickets, limit=1, budget=Budget(tokens=300))
    assert list(statuses(view).values()) == ["merged", "failed", "blocked"]


async def test_a_branch_that_is_checked_out_meanwhile_is_left_alone(night, lab):
    script = 'touch a; git -C "$HOME/project" checkout -q night'
    view = await night.start(f"- Late\n  Implement: {script}", branch="night")
    question = await night.question(view, "is checked out")
    assert night.sh("git status --porcelain; git checkout -q main") == "?? uncommitted.txt"
    await lab.ask(wire.Post(question.effect_id, {"approved": True}, caller=lab.caller()))
    assert night.subjects(await lab.wait(view)) == ["Late"]


async def test_a_setup_that_a_ticket_breaks_goes_back_to_it(night):
    ticket = "- Needy\n  Implement: echo no > list.txt\n  Fix: echo one more > list.txt"
    view = await night.run(ticket, setup="grep one list.txt")
    assert (
        statuses(view) == {"Needy": "merged"} and "setup" in night.prompts[1].split("Fix this")[1]
    )


async def test_a_reverted_ticket_is_done_again_and_an_old_base_is_named(night):
    tickets = "- Undone\n  Implement: touch a\n"
    first = await night.run(tickets)
    night.sh("git commit -q --allow-empty -m Later")
    tickets += "- Second\n  Implement: touch b\n"
    assert "lacks 1 of your commits" in (await night.run(tickets)).warnings[0]
    commit = first.output["tickets"][0]["commit"]
    night.sh(f"git merge -q --no-edit {first.output['branch']}")
    idle = await night.run(tickets, finish="touch ~/finished")
    assert "no branch was made" in idle.output["summary"]
    night.sh(f"test ! -e ~/finished; git revert --no-edit {commit}")
    assert night.subjects(await night.run(tickets)) == ["Undone"]


async def test_a_machine_that_knows_nobodys_name_commits_as_creche(night):
    night.sh("git config --remove-section user; git config user.useConfigOnly true")
    view = await night.run("- Nameless\n  Implement: touch a")
    assert night.sh(f"git log -1 --format=%an {view.output['branch']}") == "Creche"


ASKER = """
- Asker
  Implement: touch asked; echo "$PROMPT" | grep -q 'Blue[.]' || echo 'QUESTION FOR THE PERSON: Hue?'
"""
ADDED = "- Added\n  Implement: touch added\n"


async def answer_the_asker(night, view):
    question = await night.question(view, "Hue?")
    await night.lab.ask(wire.AnswerQuestion(question.effect_id, "Blue.", caller=night.lab.caller()))
    return await night.lab.wait(view)


async def test_a_ticket_that_is_added_lands_while_another_waits_and_after_a_restart(lab):
    night = Night(lab)
    async with lab.open(*night.agents):
        view = await night.start(ASKER, limit=1)
        await night.question(view, "Hue?")
        waiting = await lab.show(view)
        assert (waiting.status, len(waiting.waiting_for)) == ("waiting", 1)  # A watch is no work.

    (lab.project.parent / "tickets.md").write_text(ASKER + ADDED)
    async with lab.open(*night.agents, timeouts={"settle": 0.01}):
        await lab.resume(view)
        await night.logged(view, "2 is merged")
        view = await answer_the_asker(night, view)
        record = RunRecord(await lab.events(view))

    assert night.subjects(view) == ["Added", "Asker"]
    assert night.tasks["Added", "Implement"] == 1
    costs = [attempt.cost for attempt in record.attempts.values()]
    assert len(costs) == 2 and Cost() not in costs and sum(costs, Cost()) == view.cost


async def test_an_edit_during_a_pause_is_taken_up_and_a_fork_does_not_pay_for_it_again(lab):
    night = Night(lab)
    async with lab.open(*night.agents, timeouts={"settle": 0.01}):
        view = await night.start(ASKER)
        await night.question(view, "Hue?")
        await lab.ask(wire.Pause(view.run_id, caller=lab.caller()))
        (lab.project.parent / "tickets.md").write_text(ASKER + ADDED)
        await lab.resume(view)
        await night.logged(view, "2 is merged")
        await lab.ask(wire.Cancel(view.run_id, caller=lab.caller()))
        await lab.wait(view)

        fork = await lab.ask(wire.Fork(view.run_id, keep_unchanged=True, caller=lab.caller()))
        fork = await answer_the_asker(night, fork)

    assert night.subjects(fork) == ["Added", "Asker"] and night.tasks["Added", "Implement"] == 1


async def test_the_list_of_a_branch_that_the_person_switches_to_is_no_order(lab):
    night = Night(lab)
    (lab.project / "TODO.md").write_text(ADDED)
    night.sh("git switch -qc theirs; git add TODO.md; git commit -qm Theirs; git switch -q main")
    (lab.project / "TODO.md").write_text(ASKER)
    night.sh("git add TODO.md; git commit -qm Mine")
    async with lab.open(*night.agents, timeouts={"settle": 0.01}):
        view = await lab.start("backlog", {"check": "sh check.sh"}, None, hostless=True)
        await night.question(view, "Hue?")

        night.sh("git switch -q theirs")
        await night.logged(view, "another branch")
        view = await answer_the_asker(night, view)

    assert statuses(view) == {"Asker": "merged"}
