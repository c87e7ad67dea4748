"""A schedule, simulated, with a list that is edited at set times. Each ticket takes a minute."""

from pathlib import Path

import pytest

from creche import TaskFailed
from creche.protocol.process.driver import Driver
from creche.testing import After, InTurn, simulate
from creche.work.schedule import Result, Schedule
from tests.work.stage import lacking

NEVER = 10**6


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def process(inputs, ctx):
    async def do(ticket):
        await ctx.step(str, f"begin {ticket.title}")
        await ctx.sleep(60)
        if "Bad" in ticket.title:
            return Result(ticket.id, ticket.title, "failed")
        return Result(ticket.id, ticket.title, "merged", commit="c" * 40)

    schedule = Schedule(ctx, "TODO.md", inputs["limit"])
    schedule.lineup.follow(await schedule.read(), {})
    await schedule.work_through("night", do)
    return [(result.id, result.title, result.status) for result in schedule.lineup.in_order()]


def night(tickets, edits, limit=4, answers=None):
    """`edits` has the list's later texts, by the second at which each is seen."""
    Path("TODO.md").write_text(tickets)
    stamp = "0"

    def watch(effect):
        nonlocal stamp
        stamp = effect.request.since
        due = min((second for second in edits if second > int(stamp)), default=NEVER)
        Path("TODO.md").write_text(edits.get(due, ""))
        return After(due - effect.at, str(due))

    script = {"watch of": watch, "stamp of": lambda _: stamp, "find_landed": {}}
    return simulate(process, {"limit": limit}, script | (answers or {}))


def starts(run):
    """The second at which each ticket began, by its title."""
    begun = (effect for effect in run.effects if effect.title == "str")
    return {effect.request.arguments[0].removeprefix("begin "): effect.at for effect in begun}


def test_an_added_ticket_begins_at_once_if_a_slot_is_free():
    run = night("- A", {10: "- A\n- B", 20: "- A\n- B\n- C\n- D (after 2)"}, limit=2)

    assert starts(run) == {"A": 0, "B": 10, "C": 60, "D": 70}
    assert 'Taken up from the list: 2 "B".' in run.logs and not run.warnings


def test_a_list_that_nobody_edits_is_read_once():
    run = night("- A\n- B\n- C", {}, limit=1)

    assert sum(title.startswith("watch of") for title in run.titles) == 1
    assert "reread_tickets" not in run.titles


def test_tickets_that_have_not_begun_are_what_the_list_says_when_a_slot_frees():
    before = "- [ ] A\n- [ ] Ticked\n- [ ] Removed\n- [ ] Old words\n- [ ] Last"
    after = "- [ ] A\n- [ ] Last\n- [x] Ticked\n- [ ] New words"

    run = night(before, {10: after}, limit=1)

    assert starts(run) == {"A": 0, "Last": 60, "New words": 120}
    assert [title for _, title, _ in run.output] == ["A", "Last", "New words"]


def test_a_ticket_that_is_put_in_above_takes_no_other_tickets_id():
    run = night("- A\n- B (after 1)", {10: "- Urgent\n- A\n- B (after 2)"})

    assert starts(run) == {"A": 0, "Urgent": 10, "B": 60}
    urgent, *others = [name for name, _, _ in run.output]
    assert urgent.startswith("1-") and others == ["1", "2"]


@pytest.mark.parametrize("edited", ["- [x] A\n- [ ] B (after 1)", "- [ ] B"])
def test_a_ticket_at_work_goes_on_when_it_leaves_the_list_and_its_follower_waits(edited):
    run = night("- [ ] A\n- [ ] B (after 1)", {10: edited})

    assert starts(run) == {"A": 0, "B": 60}
    assert [status for _, _, status in run.output] == ["merged", "merged"]


def test_new_words_for_a_ticket_at_work_wait_for_it_however_often_they_are_saved():
    run = night("- Add taxs", {10: "- Add tax", 20: "- Add taxes"})

    assert starts(run) == {"Add taxs": 0, "Add taxes": 60}


def test_a_ticket_with_another_id_is_no_rewording():
    run = night("- T1: A\n- T2: B", {10: "- T1: A, reworded\n- T3: C"})

    assert starts(run) == {"A": 0, "B": 0, "C": 10, "A, reworded": 60}


def test_rewording_a_failed_ticket_tries_it_again_and_frees_its_follower():
    rest = "\n- T2: Follower (after T1)\n- T3: X\n- T4: Y (after T3)"

    run = night(f"- T1: Bad{rest}", {90: f"- T1: Good{rest}"})

    assert (starts(run)["Good"], starts(run)["Follower"]) == (90, 150)


@pytest.mark.parametrize("broken", ["", "- A\n- B (after 9)"])
def test_a_broken_list_ends_nothing_and_is_named_only_if_it_stays_broken(broken):
    mended = night("- A\n- B (after 1)", {10: broken, 20: "- A\n- B (after 1)\n- C"})
    left = night("- A\n- B (after 1)", {10: broken})

    assert (starts(mended), mended.warnings) == ({"A": 0, "C": 20, "B": 60}, [])
    assert starts(left) == {"A": 0, "B": 60}
    assert not lacking(left.warnings[0], "was not taken up", "cannot be used")


def test_a_failure_while_reading_again_ends_no_ticket():
    run = night("- A", {10: "- A\n- B"}, answers={"find_landed": TaskFailed("No such branch.")})

    assert run.output == [["1", "A", "merged"]] and "No such branch." in run.warnings[0]


def test_a_ticket_that_comes_back_is_not_done_again_if_the_branch_has_it():
    run = night("- A", {10: "- A\n- Old\n- C (after 2)"}, answers={"find_landed": {"2": "f" * 40}})

    assert starts(run) == {"A": 0, "C": 10}


def test_a_list_that_never_settles_holds_the_night_up_only_for_a_while():
    stamps = InTurn("1", "2", "3")

    run = night("- A", {}, answers={"stamp of": stamps, "watch of": After(NEVER, "4")})

    assert starts(run) == {"A": 300} and "keeps changing" in run.warnings[0]


@pytest.mark.parametrize(
    "earlier",
    [lambda n: [n - 2], lambda n: [n // 2 * 2 - 2, n // 2 * 2 - 1]],
    ids=["two chains", "steps of two"],
)
def test_a_long_list_nests_no_deeper_than_a_short_one(earlier, monkeypatch):
    depths = set()
    deliver = Driver.deliver

    def note_the_depth(driver, place, outcome):
        depths.add(place.count("."))
        deliver(driver, place, outcome)

    monkeypatch.setattr(Driver, "deliver", note_the_depth)
    later = (
        f"- T{n}: Do {n} (after {', '.join(f'T{e}' for e in earlier(n))})" for n in range(2, 8)
    )

    run = night("\n".join(["- T0: Do 0", "- T1: Do 1", *later]), {})

    assert list(starts(run).values()) == [0, 0, 60, 60, 120, 120, 180, 180]
    assert max(depths) == 2


def test_an_edit_in_the_last_moment_is_taken_up():
    def stamp(effect):
        Path("TODO.md").write_text("- A\n- B" if effect.at else "- A")
        return "new" if effect.at else "old"

    def watch(effect):
        return After(NEVER if effect.request.since else 5, "new")

    run = night("- A", {}, answers={"stamp of": stamp, "watch of": watch})

    assert starts(run) == {"A": 0, "B": 65}
