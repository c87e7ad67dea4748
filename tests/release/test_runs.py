"""The runs that a release left go on to their ends, and nothing is paid for twice.

`runs.leave_runs` says where each one stands.
"""

import contextlib
import json
import sqlite3

import pytest

from tests.release import runs


class Stored:
    """A machine as a release left it."""

    def __init__(self, machine, ids):
        self.machine = machine
        self.ids = ids

    def calls(self):
        """Each agent and check that has run since the last look, with its prompt's first line."""
        lines = (file := self.machine.home / "calls").read_text().splitlines()
        file.write_text("")
        return lines

    def finish(self, command, name, *options):
        view = self.machine.json(command, self.ids[name], "--follow", *options)
        assert view["status"] == "completed"
        return view["output"]

    def output(self, name):
        """Waits for the end, and brings the run nothing."""
        events = self.machine.creche("events", self.ids[name], "--follow", "--json").stdout
        last = json.loads(events.splitlines()[-1])
        assert last["type"] == "run_completed", last
        return last["output"]


def query(machine, sql):
    with contextlib.closing(sqlite3.connect(machine.state / "journal.db")) as store, store:
        return store.execute(sql).fetchall()


@pytest.fixture
def stored(release, store_url):
    with runs.restored(release, store_url) as (machine, ids):
        assert not runs.SITE_PACKAGES.exists()
        yield Stored(machine, ids)


def test_every_run_goes_on_and_nothing_is_done_twice(stored, release):
    """In one test, since each needs a daemon, and the machine can only be at one place."""
    is_first = release.name == "0.1.0"
    _all_are_listed_and_were_started_from_a_folder_that_is_gone(stored)
    _reports_say_what_is_needed(stored)
    if "backlog" in stored.ids:  # It and `ask` came with 0.3.0.
        _backlog_lands_the_rest_from_its_live_worktrees(stored)
        _ask_asks_only_the_agent_that_was_cut_off(stored)
        _the_thread_of_that_ask_is_found(stored)
    _best_of_applies_the_winner_from_its_live_worktree(stored)
    _review_asks_only_the_agent_that_was_cut_off(stored)
    _each_does_the_remaining_items(stored)
    _failed_runs_are_forked_from_their_results(stored)
    _until_goes_on_in_its_session(stored)
    _ship_goes_on_from_its_approved_plan(stored, is_first)
    if not is_first:
        assert stored.finish("resume", "limited", "--now") == ["Done.", "Done."]
        assert stored.calls() == ["bob: Conclude."]


def test_each_does_the_remaining_items_with_todays_code(release):
    with runs.restored(release) as (machine, ids):
        _each_does_the_remaining_items(Stored(machine, ids), "--reload", "--keep-unchanged")


def _all_are_listed_and_were_started_from_a_folder_that_is_gone(stored):
    listed = {run["runId"]: run["status"] for run in stored.machine.json("runs")}
    assert listed.keys() == set(stored.ids.values())
    statuses = [listed[stored.ids[name]] for name in ("until", "each", "failed")]
    assert statuses == ["waiting", "paused", "failed"]
    [start] = stored.machine.events(stored.ids["until"], "run_started")
    assert start["source"]["path"] in (
        f"{runs.SITE_PACKAGES}/creche/_processes/until.py",
        "<built-in>/until.py",
    )
    assert stored.calls() == []


def _reports_say_what_is_needed(stored):
    for name, command in (("best-of", "approve"), ("failed built-in", "fork")):
        page = stored.machine.creche("report", stored.ids[name]).stdout
        assert f"`creche {command} {stored.ids[name]}" in page.partition("## In short")[0]
        assert "| ann " in page


def _until_goes_on_in_its_session(stored):
    stored.machine.write("fixed", "")
    runs.post(stored.machine, "until", "Now it is fixed.")
    assert stored.output("until").endswith("passed after attempt 2.")
    assert stored.calls() == ["check"]


def _ship_goes_on_from_its_approved_plan(stored, is_first):
    [task] = stored.machine.json("next", "--session", "ship", "--wait", "60")["pendingEffects"]
    assert task["title"] == "Implement" and "The plan." in task["prompt"]
    stored.machine.write("built.txt", "")
    runs.post(stored.machine, "ship", "Built.")
    output = stored.output("ship")
    assert output == {"approved": True, "findings": []} if is_first else output["approved"]
    check, review = stored.calls()
    assert check == "check" and review.startswith("bob: Review th") and "Ship it." in review


def _review_asks_only_the_agent_that_was_cut_off(stored):
    [finding] = stored.finish("resume", "review")["findings"]
    assert finding["foundBy"] == {"ann": ["Odd."], "bob": ["Odd."]}
    assert [call.partition(":")[0] for call in stored.calls()] == ["bob"]


def _ask_asks_only_the_agent_that_was_cut_off(stored):
    assert stored.finish("resume", "ask")["answers"] == {"ann": "Done.", "bob": "Done."}
    assert stored.calls() == ["bob: Why?"]


def _the_thread_of_that_ask_is_found(stored):
    """The run starts in it, and then fails, since a plain command keeps no conversation."""
    thread = stored.ids["ask"]
    ended = stored.machine.creche("ask", "ann", "And?", "--thread", thread, "--json", stdin="")
    [start] = stored.machine.events(json.loads(ended.stdout)["runId"], "run_started")
    assert start["topic"] == thread


def _backlog_lands_the_rest_from_its_live_worktrees(stored):
    machine, run_id = stored.machine, stored.ids["backlog"]
    branch = f"creche/{run_id}"
    landed = runs.git(machine, "rev-parse", branch).strip()
    machine.json("resume", run_id)
    machine.json("approve", runs.awaited(machine, run_id))
    tickets = stored.output("backlog")["tickets"]
    assert [ticket["status"] for ticket in tickets] == ["merged"] * 3
    assert tickets[0]["commit"] == landed
    assert runs.git(machine, "rev-list", "--count", f"main..{branch}") == "3\n"
    files = {"apples.txt": "apples\n", "price": "2\n", "bread.txt": "half\nhalf\nwhole\n"}
    assert {name: runs.git(machine, "show", f"{branch}:{name}") for name in files} == files
    assert (machine.project / "price").read_text() == "1\n"
    calls = [call.partition(",")[0] for call in stored.calls() if call != "check"]
    assert sorted(calls) == ["ann: Add bread", *["bob: Review this change"] * 2]


def _best_of_applies_the_winner_from_its_live_worktree(stored):
    machine = stored.machine
    assert len(runs.git(machine, "worktree", "list").splitlines()) == 3
    assert not (machine.project / "signed.txt").exists()
    machine.json("resume", stored.ids["best-of"])
    machine.json("approve", runs.awaited(machine, stored.ids["best-of"]))
    output = stored.output("best-of")
    assert (output["winner"], output["reason"]) == ("bob", "It is shorter.")
    assert (machine.project / "signed.txt").read_text() == "bob\n"
    assert (machine.project / "a.txt").read_text() == "new\n"
    assert len(runs.git(machine, "worktree", "list").splitlines()) == 1
    assert set(stored.calls()) <= {"check"}


def _each_does_the_remaining_items(stored, *options):
    summary = stored.finish("resume", "each", *options)
    assert (summary["done"], summary["failed"]) == (3, {})
    assert stored.calls() == ["ann: Do b.", "ann: Do c."]


def _failed_runs_are_forked_from_their_results(stored):
    assert stored.finish("fork", "failed") == ["Done.", "Done."]
    assert stored.calls() == ["ann: Conclude."]
    agent = (stored.machine.home / "agent").read_text()
    # A fork takes today's code, whose first prompt differs, and which needs today's agent.
    stored.machine.write(stored.machine.home / "agent", runs.AGENT)
    assert stored.finish("fork", "failed built-in").endswith("passed after attempt 2.")
    assert stored.calls() == ["check", *["ann: Fix it.", "check"] * 2]
    stored.machine.write(stored.machine.home / "agent", agent)


def cut_to(stored, read):
    """What was read, without the fields that have been added since it was stored."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return {key: cut_to(stored[key], read[key]) for key in stored if key in read}
    if isinstance(stored, list) and isinstance(read, list):
        return [cut_to(*pair) for pair in zip(stored, read, strict=True)]
    return read


def test_every_stored_event_is_read_whole(release):
    with runs.restored(release) as (machine, ids):
        rows = query(machine, "SELECT run, seq, body FROM events")
        journals = {run_id: machine.events(run_id) for run_id in ids.values()}
    assert {run_id for run_id, _, _ in rows} == journals.keys()
    for run_id, seq, body in rows:
        event = json.loads(body)
        assert cut_to(event, journals[run_id][seq - 1]) == event


def test_a_journal_from_a_newer_driver_is_refused_and_left_as_it_is(release):
    def contents():
        return [
            query(
                machine, f"SELECT run, seq, body FROM events WHERE run IN {newer} ORDER BY run, seq"
            ),
            query(
                machine,
                f"SELECT status, finished, updated FROM runs WHERE id IN {newer} ORDER BY id",
            ),
            query(machine, "SELECT id FROM runs ORDER BY id"),
            query(machine, "SELECT json_extract(body, '$.runId') FROM sessions WHERE id = 'until'"),
        ]

    with runs.restored(release) as (machine, ids):
        newer = waiting, paused, failed = ids["until"], ids["each"], ids["failed"]
        query(
            machine,
            "UPDATE events SET body = json_set(body, '$.driver', 99) "
            f"WHERE seq = 1 AND run IN {newer}",
        )
        [(task,)] = query(machine, f"SELECT max(effect) FROM events WHERE run = '{waiting}'")
        before = contents()
        for command in (
            ("resume", waiting),
            ("resume", paused),
            ("resume", paused, "--reload"),
            ("fork", failed),
            ("post", task, "--value", '"Done."'),
            ("post", task, "--value", '"Done."', "--session", "until"),
        ):
            ended = machine.creche(*command)
            assert ended.returncode == 1 and "Upgrade Creche" in ended.stderr, (command, ended)

        stored = Stored(machine, ids)
        assert stored.calls() == []
        assert {run["runId"] for run in machine.json("runs")} == set(ids.values())
        assert stored.finish("resume", "review")["findings"]
        machine.json("shutdown")
        assert contents() == before
