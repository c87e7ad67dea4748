"""What every store must do."""

import contextlib

import pytest
from msgspec.structs import replace

from creche import CrecheError
from creche._runtime.assembly import open_store
from creche.actors.home import Home
from creche.actors.store import sql as base
from creche.actors.store.sql import Append, Remember
from creche.protocol.host.sessions import Session
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.present.views import RunSummary
from creche.protocol.run.pending import EffectState
from creche.protocol.run.queue import Offer, abilities

ODD = "'; DROP TABLE runs; -- \0 é %s ?"


@pytest.fixture
def reopen(tmp_path, store_url):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(open_store(Home(tmp_path), store_url)))


def stored(store, run_id):
    return list(map(ev.encoded, store.page(run_id, 0).events))


def begun(run_id, at=1.0, workspace="/w", finished=False, **more):
    start = ev.RunStarted(
        run_id, ev.Source("p.py", "process"), ODD, workspace, "disabled", 0, seq=1, at=at
    )
    summary = RunSummary(run_id, "p", "completed" if finished else "waiting", workspace, at, at)
    return Append(
        run_id,
        summary,
        finished,
        [ev.encoded(start), ev.encoded(ev.Logged(ODD, seq=2, at=0.0))],
        **more,
    )


def offer(number, **options):
    request = AgentRequest("Go.", queue="q", **options)
    return Offer(EffectState(f"a-{number}", request, "Go.", str(number), "queue", 1.0), True)


def test_a_family_begins_with_its_root_though_the_clock_was_set_back(reopen):
    store = reopen()
    store.commit([begun("root", at=2.0), replace(begun("child", at=1.0), root_id="root")])
    assert store.unfinished() == {"root": ["root", "child"]}


def test_what_is_committed_is_there_after_reopening(reopen):
    first, session = reopen(), Session("it's", "codex", run_id="a")
    first.commit([begun("a"), Remember({session.id: session, "gone": None})])
    first.close()
    store = reopen()
    assert stored(store, "a") == begun("a").events and store.page("a", 1).events[:1] == [
        ev.Logged(ODD, seq=2)
    ]
    assert store.sessions() == store.sessions("it's") == [session]
    assert store.unfinished() == {"a": ["a"]} and store.page("b", 0).events == []


def test_a_commit_is_all_or_nothing(reopen):
    store = reopen()
    store.query("DROP TABLE sessions")
    with pytest.raises(CrecheError):
        store.commit([begun("a"), Remember({"s": Session("s", "codex")})])
    assert store.page("a", 0).events == [] and store.root_of("a") is None


def test_listings(reopen):
    store = reopen()
    store.commit(
        [begun("ab1", 1, "/w", True), begun("ab2", 2, "/w/sub", True), begun("c", 3, "/wide")]
    )

    def listed(*filters):
        return [summary.run_id for summary in store.summaries(*filters)]

    assert listed(None, [], 9) == ["c", "ab2", "ab1"] and listed(None, [], 1) == ["c"]
    assert listed("/w", [], 9) == ["ab2", "ab1"] and listed("/w", ["failed"], 9) == []
    assert store.ids_from("ab") == ["ab1", "ab2"]
    assert store.prune(1.5, False) == ["ab1"] and store.page("ab1", 0).events == []
    assert store.prune(9, True) == ["ab2"] and store.page("ab2", 0).events


def test_each_offer_is_reserved_once_the_oldest_first(reopen):
    store, offers = reopen(), [offer(1, needs=["web"]), *map(offer, range(2, 12))]
    store.commit([begun("a", offered=offers[::-1])])
    assert [store.reserve(["q"], abilities([])) for _ in offers] == [*offers[1:], None]
    assert store.reserve(["other"], abilities(["web"])) is None
    assert store.reserve(["q"], abilities(["web"])) == offers[0]


def test_a_format_is_migrated_forwards_and_a_newer_one_is_refused(reopen, monkeypatch):
    reopen().commit([begun("a")])
    with monkeypatch.context() as later:
        later.setattr(
            base, "MIGRATIONS", [*base.MIGRATIONS, ["ALTER TABLE runs ADD COLUMN note TEXT"]]
        )
        store = reopen()
        assert store.query("SELECT id, note FROM runs") == [("a", None)]
        assert stored(store, "a") == begun("a").events
    with pytest.raises(CrecheError, match="Upgrade Creche"):
        reopen()
