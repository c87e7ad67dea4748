"""Where journals are kept: the SQL that every database shares. Each method blocks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import msgspec

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Message
from creche.protocol.base.values import encode
from creche.protocol.host.sessions import Session
from creche.protocol.journal import events as ev
from creche.protocol.present.views import RunSummary
from creche.protocol.run.queue import Offer

T = TypeVar("T")
Row = Sequence[Any]
_LARGEST = 2**62  # A database's numbers have 64 bits.
_PAGE_ROWS = 64
RESERVATION_S = 5  # How long an offer is kept from others while its run is asked for it.

# Each entry takes a store from the format of its index to the next. Never edit one: add another.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY, root TEXT NOT NULL, workspace TEXT NOT NULL, status TEXT NOT NULL,
            finished INTEGER NOT NULL, started DOUBLE PRECISION NOT NULL,
            updated DOUBLE PRECISION NOT NULL, summary TEXT NOT NULL)""",
        "CREATE INDEX runs_unfinished ON runs (root) WHERE finished = 0",
        "CREATE INDEX runs_by_start ON runs (started)",
        """CREATE TABLE events (
            run TEXT NOT NULL, seq BIGINT NOT NULL, effect TEXT, body TEXT NOT NULL,
            PRIMARY KEY (run, seq))""",
        "CREATE TABLE sessions (id TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE offers (
            effect TEXT PRIMARY KEY, queue TEXT NOT NULL, needs TEXT NOT NULL,
            since DOUBLE PRECISION NOT NULL, number BIGINT NOT NULL, open INTEGER NOT NULL,
            claimant TEXT, reserved DOUBLE PRECISION NOT NULL, body TEXT NOT NULL)""",
        "CREATE INDEX offers_by_age ON offers (queue, since, number)",
        "CREATE INDEX offers_by_claimant ON offers (claimant)",
    ],
]


class Append(Message[None], frozen=True):
    """More of one run's journal, with what follows from it for the listings."""

    root_id: str
    summary: RunSummary
    finished: bool
    events: Sequence[ev.Encoded]
    offered: Sequence[Offer] = ()
    unoffered: Sequence[str] = ()

    @property
    def has_unclaimed_offer(self) -> bool:
        return any(not offer.effect.claim for offer in self.offered)


class Remember(Message[None], frozen=True):
    """Sessions as they now stand, by id. None forgets one."""

    sessions: Mapping[str, Session | None]


Write = Append | Remember


class Page(NamedTuple):
    """A stretch of one run's journal."""

    events: list[ev.Event]
    sizes: list[int]  # Of each one's JSON.
    has_more: bool


class Store(ABC):
    """A database of runs, their events, sessions and shared work."""

    name: str  # For messages, so it holds no password.
    shared = False  # Whether other supervisors use it too.

    @abstractmethod
    def query(self, sql: str, *values: Any) -> list[Row]:
        """Run one statement. Like every method, it raises StoreOutage while the database is out."""

    @abstractmethod
    def each(self, sql: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def reserve(self, queues: Sequence[str], able: frozenset[str]) -> Offer | None:
        """The oldest free offer that `able` meets. Others are not given it for a moment."""

    @abstractmethod
    def close(self) -> None: ...

    def commit(self, writes: Sequence[Write]) -> set[str]:
        """Write all at once. Gives the root runs that are no longer ours, which were left out."""
        with self.transaction():
            self._write(writes)
        return set()

    def page(self, run_id: str, after: int) -> Page:
        """The next events, as many as take little memory."""
        sql = "SELECT body FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?"
        rows, has_more = self._first_rows(sql, run_id, min(after, _LARGEST))
        events = self._read(ev.decode_event, rows)
        if events and events[-1].seq != after + len(events):
            raise self.damaged(f"events of run {run_id} are missing")
        return Page(events, [len(body) for (body,) in rows], has_more)

    def events_about(self, effect_id: str) -> list[ev.Event]:
        sql = "SELECT body FROM events WHERE run = ? AND effect = ? ORDER BY seq"
        return self._read(ev.decode_event, self.query(sql, ev.run_of(effect_id), effect_id))

    def ids_from(self, prefix: str) -> list[str]:
        """The first few run ids that begin so."""
        sql = "SELECT id FROM runs WHERE id >= ? AND id <= ? ORDER BY id LIMIT 5"
        return [i for (i,) in self.query(sql, prefix, prefix + "z") if i.startswith(prefix)]

    def unfinished(self) -> dict[str, list[str]]:
        """The unfinished runs under each root: the root, and then the oldest first."""
        families: dict[str, list[str]] = {}
        rows = self.query("SELECT root, id, started FROM runs WHERE finished = 0")
        # Not by time alone: the clock may have been set back since the root began.
        for root, run_id, _ in sorted(rows, key=lambda row: (row[1] != row[0], row[2])):
            families.setdefault(root, []).append(run_id)
        return families

    def root_of(self, run_id: str) -> str | None:
        rows = self.query("SELECT root FROM runs WHERE id = ?", run_id)
        return rows[0][0] if rows else None

    def summaries(
        self, folder: str | None, statuses: Sequence[str], limit: int
    ) -> list[RunSummary]:
        """Root runs, the newest first.

        Unfinished ones pass any filter on status, since theirs depends on their children.
        """
        sql = "SELECT summary FROM runs WHERE id = root"
        values: list[Any] = []
        if folder:
            inside = folder.rstrip("/") + "/"
            sql += " AND (workspace = ? OR substr(workspace, 1, ?) = ?)"
            values += [folder, len(inside), inside]
        if statuses:
            sql += f" AND (finished = 0 OR status IN ({_placeholders(statuses)}))"
            values += statuses
        rows = self.query(f"{sql} ORDER BY started DESC LIMIT ?", *values, min(limit, _LARGEST))
        return self._read(_decode_summary, rows)

    def prune(self, before: float, dry_run: bool, kept: Sequence[str] = ()) -> list[str]:
        """Delete the runs whose root ended before then, but not the families of `kept`."""
        old = "SELECT id FROM runs WHERE id = root AND finished = 1 AND updated <= ?"
        if kept:
            old += f" AND id NOT IN (SELECT root FROM runs WHERE id IN ({_placeholders(kept)}))"
        with self.transaction():
            sql = f"SELECT id FROM runs WHERE root IN ({old}) ORDER BY started"
            rows = self.query(sql, before, *kept)
            if not dry_run:
                self.each("DELETE FROM events WHERE run = ?", rows)
                self.each("DELETE FROM runs WHERE id = ?", rows)
        return [run_id for (run_id,) in rows]

    def sessions(self, only: str | None = None) -> list[Session]:
        if only:
            rows = self.query("SELECT body FROM sessions WHERE id = ?", only)
        else:
            rows = self.query("SELECT body FROM sessions")
        return self._read(_decode_session, rows)

    def offers(self, queues: Sequence[str], limit: int = 200) -> list[Offer]:
        where = f"WHERE queue IN ({_placeholders(queues)})" if queues else ""
        sql = f"SELECT body FROM offers {where} ORDER BY since, number LIMIT ?"
        return self._read(decode_offer, self.query(sql, *queues, limit))

    def claims(self, member: str) -> list[Offer]:
        sql = "SELECT body FROM offers WHERE claimant = ? ORDER BY since, number"
        return self._read(decode_offer, self.query(sql, member))

    def copy_into(self, target: "Store") -> int:
        """Copy the runs that `target` lacks, all or nothing. Gives how many there were."""
        with target.transaction():
            there = {run_id for (run_id,) in target.query("SELECT id FROM runs")}
            fresh = [row for row in self.query("SELECT * FROM runs") if row[0] not in there]
            offers = [r for r in self.query("SELECT * FROM offers") if ev.run_of(r[0]) not in there]
            target._insert("runs", fresh)
            target._insert("offers", offers)
            target._insert("sessions", self.query("SELECT * FROM sessions"))
            for run_id, *_ in fresh:
                target._insert("events", self.query("SELECT * FROM events WHERE run = ?", run_id))
        return len(fresh)

    def damaged(self, detail: str) -> CrecheError:
        return CrecheError(
            f"The store {self.name} is damaged ({detail}). Restore it from a backup, or move it "
            "aside to start afresh.",
            "unavailable",
        )

    def _insert(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            values = _placeholders(rows[0])
            self.each(f"INSERT INTO {table} VALUES ({values}) ON CONFLICT DO NOTHING", rows)

    def _first_rows(self, sql: str, *values: Any) -> tuple[list[Row], bool]:
        """A page of a query that ends in `LIMIT ?`, and whether there may be more."""
        rows = self.query(sql, *values, _PAGE_ROWS)
        return rows, len(rows) == _PAGE_ROWS

    def _migrate(self, found: int) -> int:
        """Bring the tables to the latest format, and give that. Record it in this transaction."""
        latest = len(MIGRATIONS)
        if found > latest:
            raise CrecheError(
                f"The store {self.name} has format {found}, and this Creche reads up to {latest}. "
                "Upgrade Creche. The store was not changed.",
                "unavailable",
            )
        for statements in MIGRATIONS[found:]:
            for sql in statements:
                self.query(sql)
        return latest

    def _free_offers(self, queues: Sequence[str], able: frozenset[str]) -> tuple[str, list[Any]]:
        """The end of a query for the free offers that `able` meets, with its values."""
        free = f"queue IN ({_placeholders(queues)}) AND open = 1 AND claimant IS NULL"
        # `needs` is a JSON list, and few of them differ, so each is tried here.
        kinds = self.query(f"SELECT DISTINCT needs FROM offers WHERE {free}", *queues)
        met = [needs for (needs,) in kinds if able.issuperset(msgspec.json.decode(needs))]
        met = met or [""]  # SQL has no empty list.
        sql = f"FROM offers WHERE {free} AND needs IN ({_placeholders(met)}) AND reserved < ?"
        return f"{sql} ORDER BY since, number", [*queues, *met, time.time()]

    def _write(self, writes: Sequence[Write]) -> None:
        appends = [write for write in writes if isinstance(write, Append)]
        sessions: dict[str, Session | None] = {}
        for write in writes:
            if isinstance(write, Remember):
                sessions.update(write.sessions)
        batches: dict[str, list[Row]] = {
            "INSERT INTO events VALUES (?, ?, ?, ?)": [
                (a.summary.run_id, event.seq, _effect_of(event), body.decode())
                for a in appends
                for event, body in a.events
            ],
            _PUT_RUN: [_run_row(append) for append in appends],
            _PUT_OFFER: [_offer_row(offer) for a in appends for offer in a.offered],
            "DELETE FROM offers WHERE effect = ?": [(i,) for a in appends for i in a.unoffered],
            _PUT_SESSION: [(i, _json(session)) for i, session in sessions.items() if session],
            "DELETE FROM sessions WHERE id = ?": [(i,) for i, s in sessions.items() if not s],
        }
        for sql, rows in batches.items():
            if rows:
                self.each(sql, rows)

    def _read(self, decode: Callable[[str], T], rows: Sequence[Row]) -> list[T]:
        try:
            return [decode(body) for (body,) in rows]
        except (msgspec.DecodeError, TypeError) as error:
            raise self.damaged(f"a record cannot be read: {error}") from None


def _placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" for _ in values)


def _json(value: object) -> str:
    return encode(value).decode()


def _effect_of(event: ev.Event) -> str | None:
    return event.effect_id if isinstance(event, ev.EffectEvent) else None


def _run_row(append: Append) -> Row:
    run = append.summary
    standing = (run.status, int(append.finished), run.started_at, run.updated_at)
    return (run.run_id, append.root_id, run.workspace, *standing, _json(run))


def _offer_row(offer: Offer) -> Row:
    effect = offer.effect
    order = (effect.since, effect.number)
    standing = (int(offer.open), effect.claim.session_id if effect.claim else None)
    return (effect.id, offer.request.queue, _json(offer.needs), *order, *standing, _json(offer))


_PUT_RUN = """INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
    status = excluded.status, finished = excluded.finished, updated = excluded.updated,
    summary = excluded.summary"""
_PUT_OFFER = """INSERT INTO offers VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?) ON CONFLICT (effect) DO UPDATE
    SET open = excluded.open, claimant = excluded.claimant, reserved = 0, body = excluded.body"""
_PUT_SESSION = """INSERT INTO sessions VALUES (?, ?)
    ON CONFLICT (id) DO UPDATE SET body = excluded.body"""

decode_offer = msgspec.json.Decoder(Offer).decode
_decode_summary = msgspec.json.Decoder(RunSummary).decode
_decode_session = msgspec.json.Decoder(Session).decode
