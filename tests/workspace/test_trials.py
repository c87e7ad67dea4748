"""The rules for reading the trials of a check, as tables."""

import pytest
import trio
import trio.testing
from msgspec.structs import replace

from creche import ChangedTests
from creche.actors.workspace.guard.turns import Turns
from creche.protocol.guard.assessment import Assessment
from creche.protocol.guard.old_code import with_new_tests
from creche.protocol.guard.package_files import is_lock_file
from creche.protocol.guard.results import CANARY, Case, Results
from creche.protocol.guard.trials import Standard, Trial, proof_of, retried, with_steady_names

OUTCOMES = {"+": "passed", "-": "failed", "?": "failed", "~": "skipped"}


def trial(tests, exit_code=None, **ending):
    """`+a` passes, `-a` fails, `?a` lacks a name, `~a` is skipped, and the file `!a` does not load.

    A test's file is what comes before any `:` in its name.
    """
    cases = {}
    unloaded = {}
    for word in tests.split():
        sign = word[0]
        name = word[1:]
        if sign == "!":
            unloaded[name] = Case("failed", name)
        else:
            cases[name] = Case(OUTCOMES[sign], name.rpartition(":")[0], lacks_name=sign == "?")
    results = Results(("runner",) if tests else (), cases, unloaded, **ending)
    if exit_code is None:
        exit_code = 1 if results.failures else 0
    return Trial(exit_code, results=results)


def lenient(tests, exit_code=0, **ending):
    return replace(trial(tests, exit_code, **ending), is_lenient=True)


def junit(tests, exit_code=1, **ending):
    return lenient(tests, exit_code, has_junit_failure=True, **ending)


@pytest.mark.parametrize(
    ("start", "now", "passes"),
    [
        (None, trial("+a"), True),
        (None, trial("+a -b"), False),
        (None, trial("+a -b", exit_code=0), True),
        (trial("+a +b"), trial("+a -b", exit_code=0), False),
        (trial("+a -b"), trial("+a -b", exit_code=0), False),
        (trial("+a -b", exit_code=0), trial("+a -b", exit_code=0), True),
        (trial("+a -b", exit_code=0), trial("-a -b", exit_code=0), False),
        (trial("+a -b"), trial("+a -b"), False),
        (trial("+a"), trial("+a", exit_code=1), False),
        (trial("+a"), trial("+a", has_ended=False), False),
        (trial("+a", has_ended=False), trial("+a", has_ended=False), True),
    ],
)
def test_a_pass_needs_more_than_the_exit_code_once_the_start_is_known(start, now, passes):
    assert Standard(start).passes(now) == passes


@pytest.mark.parametrize(
    ("start", "now", "passes"),
    [
        (lenient("+a -b"), lenient("+a -b"), True),
        (lenient("+a -b"), trial("+a +b"), True),
        (lenient("+a -b", exit_code=1), lenient("+a -b"), True),
        (lenient("+a -b"), lenient("+a -b -c"), False),
        (lenient("+a -b"), lenient("-a +b"), False),
        (lenient("+a -b"), lenient("+a -b", exit_code=1), False),
        (lenient("+a -b", exit_code=1), lenient("+a -b", exit_code=1), False),
        (lenient("+a !f", exit_code=1), lenient("+a !f", exit_code=1), False),
        (lenient("+a -b", has_run_all=False), lenient("+a -b"), False),
        (lenient("-a -b"), lenient("-a -b"), False),
        (None, lenient("+a -b"), False),
        (junit("+a -b"), junit("+a -b"), True),
        (junit("+a -b"), junit("+a -b -c"), False),
        (junit("+a -b"), junit("+a -b", exit_code=2), False),
        (junit("+a -b"), trial("+a +b", exit_code=1), False),
        (junit("+a -b"), junit("+a -b", has_run_all=False), False),
        (trial("", exit_code=1), trial("", exit_code=1), False),
    ],
)
def test_old_failures_are_excused_only_where_a_new_one_would_show(start, now, passes):
    assert Standard(start, allow_failing=True).passes(now) == passes


@pytest.mark.parametrize(
    ("start", "now", "lost"),
    [
        ("+a +b", "+a +b +c", ""),
        ("+a +b", "+a -b", ""),
        ("+a +b", "+a", "b"),
        ("+a +b", "+a ~b", "b"),
        ("+a +b", "", "a b"),
        ("+a -t:b", "+a", "t:b"),
        ("+a ~b", "+a", ""),
        ("+a +b", "+a +c", "b"),
        ("+at[12:00]", "+at[12:05]", ""),
        ("+at[0x7f3a]", "+at[0x9bc0]", ""),
        ("+n[1] +n[2]", "+n[1]", "n[2]"),
        ("+n[1] +n[2]", "+n[3]", "n[2]"),
        ("+n[1]", "~n[1] +n[2]", "n[1]"),
        ("+a !f", "+a +f:b", ""),
        ("+a !f", "+a ~f:b", "f"),
        ("+a !f", "+a", "f"),
        ("+a !f", "+a !f", ""),
    ],
)
@pytest.mark.parametrize("allow_failing", [False, True])
def test_a_test_that_ran_at_the_start_is_lost_unless_it_runs_now(start, now, lost, allow_failing):
    assert Standard(trial(start), allow_failing).lost(trial(now)) == set(lost.split())


@pytest.mark.parametrize(
    ("start", "failed", "may_be"),
    [
        (None, "-a", True),
        ("+a +b", "+a -b", True),
        ("+a -b", "-a +b", True),
        ("+a -b", "+a -b", False),
        ("+a -b", "-a -b", False),
    ],
)
def test_a_failure_that_the_start_had_too_is_not_chance(start, failed, may_be):
    assert Standard(start and trial(start)).may_be_chance(trial(failed)) == may_be


@pytest.mark.parametrize(
    ("first", "second", "flaky"),
    [
        (trial("+a -b"), trial("+a +b"), ("b",)),
        (trial("-a -b"), trial("-a +b"), ("b",)),
        (trial("+a -b"), trial("+a -b"), ()),
        (trial("", exit_code=1), trial(""), ("make",)),
        (trial("+a", exit_code=1), trial("+a"), ("make",)),
    ],
)
def test_what_fails_and_then_passes_is_flaky(first, second, flaky):
    assert retried(first, second, "make") == Trial(
        second.exit_code, results=second.results, flaky=flaky, is_retry=True
    )


@pytest.mark.parametrize(
    ("second", "steady"),
    [
        (trial("+a +y"), {"a"}),
        (trial("-a", has_run_all=False), {"a", "x"}),
        (trial(""), {"a", "x"}),
    ],
)
def test_only_a_whole_second_trial_shows_a_name_to_be_made_up(second, steady):
    assert with_steady_names(trial("+a +x"), second).results.cases.keys() == steady


@pytest.mark.parametrize(
    ("tried", "hides"),
    [
        (trial(f"+a -{CANARY}"), False),
        (lenient(f"+a -{CANARY}"), False),
        (trial("+a"), False),
        (trial(f"+a +{CANARY}"), True),
        (trial(f"+a ~{CANARY}"), True),
        (trial(f"+a -{CANARY}", exit_code=0), True),
    ],
)
def test_a_canary_that_runs_must_fail_the_check(tried, hides):
    assert tried.hides_canary == hides


@pytest.mark.parametrize(
    ("on_old_code", "proof", "by"),
    [
        (trial("+a -b"), "tests", ["b"]),
        (trial("?a -b"), "tests", ["b"]),
        (trial("+a ?b"), "new-names", ["b"]),
        (trial("!f"), "new-names", ["f"]),
        (trial("+a +b -c"), "none", []),
        (trial("+a ~b"), "none", []),
        (trial("+a", has_ended=False), "unknown", []),
        (trial("", exit_code=1), "unknown", []),
        (None, "unknown", []),
    ],
)
def test_proof_is_a_test_that_passes_now_and_fails_on_the_old_code(on_old_code, proof, by):
    assert proof_of(trial("+a +b -c"), on_old_code) == (proof, by)


def assessment(start, first, restored=None, protected=()):
    return Assessment(
        Standard(trial(start)),
        trial(first),
        is_guarded=True,
        protected=protected,
        restored=restored and trial(restored),
    )


@pytest.mark.parametrize(
    ("found", "changed"),
    [
        (assessment("+t:a", "+t:a +t:b", "+t:a", ["t"]), []),
        (assessment("+t:a", "+t:a", "-t:a", ["t"]), [("t", "broken", ("t:a",))]),
        (assessment("+t:a +t:b", "+t:a", "+t:a +t:b", ["t"]), [("t", "removed", ("t:b",))]),
        (assessment("+t:a +t:b", "+t:a", "+t:a -t:b", ["t"]), [("t", "broken", ("t:b",))]),
        (assessment("+t:a +t:b", "+t:a", "+t:a", ["t"]), [("t", "missing", ("t:b",))]),
        (assessment("+t:a +t:b", "+t:a"), [("t", "missing", ("t:b",))]),
        (assessment("+t:a", "+u:a", "+t:a", ["t", "u"]), []),
        (assessment("+t:a", "+u:a", "-t:a", ["t", "u"]), [("t", "broken", ("t:a",))]),
        (
            assessment("+t:a", "+t:a", "-t:a", ["data"]),
            [("t", "broken", ("t:a",)), ("data", "broken", ())],
        ),
        (
            assessment("+t:a +t:b", "+t:a", "!t", ["t"]),
            [("t", "broken", ("t",)), ("t", "removed", ("t:b",))],
        ),
        (assessment("+.:a", "+.:a", "-.:a", ["a_test.go"]), [(".", "broken", (".:a",))]),
        (assessment("+t:a +t:b", "-t:a"), []),
        (assessment("+t:a", "~t:a"), []),
    ],
    ids=[
        *("added", "broken", "removed", "removed and broken", "missing all the same", "missing"),
        *("moved", "moved and broken", "broken by data", "unloadable"),
        *("a package at the top", "failing", "none left"),
    ],
)
def test_changes_to_old_tests_are_listed_only_for_a_check_that_stands(found, changed):
    assert found.tests.changed == tuple(ChangedTests(*each) for each in changed)


def test_tests_that_a_failure_kept_from_running_are_not_missing():
    assert assessment("+a +b", "-a").tests.missing == ()


def test_long_lists_are_cut_and_say_so():
    found = assessment("+a", " ".join(f"-test{number}" for number in range(500)))

    [complaint] = found.complaints()
    assert len(found.tests.failed) == 101 and "400" in found.tests.failed[-1]
    assert complaint.count("\n") == 21 and "480" in complaint


def test_lock_files_stay_new_when_the_code_is_taken_back():
    names = ["uv.lock", "web/package-lock.json", "pnpm-lock.yaml", "go.sum", "lock.py", "clock"]
    assert list(filter(is_lock_file, names)) == names[:4]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("a.rs", "old\n%s old }", "new\n%s new }", "old\n%s new }"),
        ("a.rs", "old\n", "new\n%s new }", "old\n%s new }"),
        ("a.rs", "old\n%s old }", "new\n", "old\n%s old }"),
        ("a.md", "old\n", "new\n%s new }", "old\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_old_rust_takes_the_new_inline_tests(name, old, new, expected, newline):
    def saved(text):
        return text.replace("%s", "#[cfg(test)]\nmod tests {").replace("\n", newline).encode()

    assert with_new_tests(name, saved(old), saved(new)) == saved(expected)


@pytest.mark.parametrize(("first_takes", "alone_at"), [(10, 10), (1000, 60)])
async def test_a_turn_alone_waits_so_long_for_others_and_holds_back_later_ones(
    autojump_clock, first_takes, alone_at
):
    turns = Turns()
    began = {}

    async def take(name, turn, seconds):
        async with turn:
            began[name] = trio.current_time()
            await trio.sleep(seconds)

    async with trio.open_nursery() as nursery:
        for name, turn, seconds in [
            ("first", turns.beside_others(), first_takes),
            ("beside it", turns.beside_others(), 1),
            ("alone", turns.alone(patience_s=60), 5),
            ("later", turns.beside_others(), 1),
        ]:
            nursery.start_soon(take, name, turn, seconds)
            await trio.testing.wait_all_tasks_blocked()

    assert began == {"first": 0, "beside it": 0, "alone": alone_at, "later": alone_at + 5}
