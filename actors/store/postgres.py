"""A store that several supervisors share. PostgreSQL does all the coordinating.

A supervisor is alive while its connection holds an advisory lock, and the server drops a
connection that goes quiet. The same connection does the writing, in transactions that check the
run's owner; and a position in a journal is unique, so even a wrong owner could not fork one.
"""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psycopg
from msgspec.structs import replace
from psycopg.conninfo import conninfo_to_dict

from creche.actors.store.sql import RESERVATION_S, Append, Row, Store, Write, decode_offer
from creche.protocol.base.errors import CrecheError, StoreOutage
from creche.protocol.journal import events as ev
from creche.protocol.run.queue import Offer

SILENCE_S = 8  # After which the server takes a supervisor for dead.
RUNS_CHANNEL, OFFERS_CHANNEL = "creche_runs", "creche_offers"
_UNNAMED = {"host": "", "port": 5432, "dbname": ""}
_BAD_WRITES = (psycopg.DataError, psycopg.errors.ProgramLimitExceeded)  # No retry helps these.
_SCHEMA_LOCK = 0x637265636865
_OWN_TABLES = (
    "CREATE TABLE format (version INTEGER NOT NULL)",
    "INSERT INTO format VALUES (0)",
    "CREATE TABLE owners (root TEXT PRIMARY KEY, owner BIGINT NOT NULL, portable BOOLEAN NOT NULL)",
    "CREATE INDEX owners_by_owner ON owners (owner)",
    "CREATE UNLOGGED TABLE mail (id BIGSERIAL PRIMARY KEY, recipient BIGINT, body TEXT NOT NULL)",
)
_ALIVE = """SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


class Orphan(NamedTuple):
    """An unfinished family of runs whose supervisor is not alive."""

    root_id: str
    workspace: str
    owner: int  # 0 if it was given up, or never had one.
    portable: bool  # Its process is in a snapshot, so any supervisor can run it.


class Census(NamedTuple):
    """Which supervisors are alive, and who has which runs."""

    alive: set[int]
    mine: set[str]
    orphans: list[Orphan]


class PostgresStore(Store):
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its text may quote the password.
            raise CrecheError(
                "The store's URL cannot be read. Write postgresql://user:password@host/database, "
                "with any special character percent-encoded."
            ) from None
        if (
            "@" in str(given.get("host"))
            or not str(given.get("port", 0)).replace(",", "").isdigit()
        ):
            raise CrecheError("The store's URL has a special character. Percent-encode it.")
        self.name = "postgresql://{host}:{port}/{dbname}".format_map(_UNNAMED | given)
        self.me = secrets.randbits(62) + 2**62
        self.connected_at = 0.0
        patience = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
        self._options: dict[str, Any] = patience | given | {"client_encoding": "utf8"}
        self._connection: psycopg.Connection[Any] | None = None
        self._in_transaction = self._is_patient = False
        self._depth = 0  # Of the calls that are under way.
        self._heard_at = 0.0
        self._refusal: tuple[float, psycopg.Error] | None = None
        try:
            self._prepare()
        except CrecheError:
            self.close()
            raise

    def query(self, sql: str, *values: Any) -> list[Row]:
        with self._translated():
            cursor = self._open().execute(sql.replace("?", "%s").encode(), values or None)
            return cursor.fetchall() if cursor.description else []

    def each(self, sql: str, rows: Sequence[Row]) -> None:
        with self._translated():
            self._open().cursor().executemany(sql.replace("?", "%s").encode(), rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._translated(), self._open().transaction():
            self._in_transaction = True
            try:
                yield
            finally:
                self._in_transaction = False

    def commit(self, writes: Sequence[Write]) -> set[str]:
        with contextlib.suppress(psycopg.errors.UniqueViolation):
            return self._commit(writes, set())
        # Either a commit whose answer was lost has landed after all, or another wrote there.
        rest = [self._unwritten(w) if isinstance(w, Append) else w for w in writes]
        lost = {
            w.root_id for w, r in zip(writes, rest, strict=True) if isinstance(w, Append) and not r
        }
        return self._commit([write for write in rest if write], lost)

    def reserve(self, queues: Sequence[str], able: frozenset[str]) -> Offer | None:
        free, values = self._free_offers(queues, able)
        oldest = f"SELECT effect {free} LIMIT 1 FOR UPDATE SKIP LOCKED"
        sql = f"UPDATE offers SET reserved = ? WHERE effect = ({oldest}) RETURNING body"
        rows = self.query(sql, time.time() + RESERVATION_S, *values)
        return decode_offer(rows[0][0]) if rows else None

    def census(self) -> Census:
        alive = {owner for (owner,) in self.query(_ALIVE)}
        mine = {root for (root,) in self.query("SELECT root FROM owners WHERE owner = ?", self.me)}
        orphans = self.query(
            """SELECT id, workspace, coalesce(owner, 0), coalesce(portable, true)
            FROM runs LEFT JOIN owners USING (root)
            WHERE finished = 0 AND id = root AND NOT coalesce(owner, 0) = ANY(?)""",
            list(alive),
        )
        self.query("DELETE FROM mail WHERE NOT recipient IN (" + _ALIVE + ")")
        return Census(alive, mine, [Orphan(*row) for row in orphans])

    def owner_of(self, root_id: str) -> int | None:
        """None if the run has ended or is unknown, and 0 if nobody has it."""
        sql = "SELECT coalesce(owner, 0) FROM runs LEFT JOIN owners USING (root)"
        rows = self.query(f"{sql} WHERE id = ? AND finished = 0", root_id)
        return rows[0][0] if rows else None

    def take_over(self, root_id: str) -> list[str]:
        """The family's unfinished runs, parents first, unless another was quicker."""
        sql = f"""INSERT INTO owners VALUES (?, ?, true) ON CONFLICT (root) DO UPDATE
            SET owner = excluded.owner
            WHERE owners.owner = excluded.owner OR NOT owners.owner IN ({_ALIVE}) RETURNING root"""
        if not self.query(sql, root_id, self.me):
            return []
        sql = "SELECT id FROM runs WHERE root = ? AND finished = 0 ORDER BY id <> root, started"
        return [run_id for (run_id,) in self.query(sql, root_id)]

    def hand_over(self, root_id: str, heir: int) -> None:
        """To nobody, if `heir` is 0."""
        sql = "UPDATE owners SET owner = ? WHERE root = ? AND owner = ?"
        self.query(sql, heir, root_id, self.me)

    def workspace_of(self, run_id: str) -> str:
        return "".join(w for (w,) in self.query("SELECT workspace FROM runs WHERE id = ?", run_id))

    def prune(self, before: float, dry_run: bool, spared: Sequence[str] = ()) -> list[str]:
        self._is_patient = True
        try:
            return super().prune(before, dry_run, spared)
        finally:
            self._is_patient = False

    def hang_up_after(self, seconds: float) -> None:
        """Fail the call that another thread is making, if the server has been silent so long."""
        heard_at, connection = self._heard_at, self._connection
        if (
            connection
            and self._depth
            and not self._is_patient
            and time.monotonic() - heard_at > seconds
        ):
            with (
                contextlib.suppress(psycopg.Error, OSError),
                socket.socket(fileno=os.dup(connection.fileno())) as line,
            ):
                line.shutdown(socket.SHUT_RDWR)

    def send(self, recipient: int, body: bytes) -> None:
        sql = "WITH m AS (INSERT INTO mail (recipient, body) VALUES (?, ?)) SELECT pg_notify(?, '')"
        self.query(sql, recipient, body.decode(), f"creche_{recipient}")

    def receive(self) -> list[str]:
        rows = self.query("DELETE FROM mail WHERE recipient = ? RETURNING id, body", self.me)
        return [body for _, body in sorted(map(tuple, rows))]

    def listen(self) -> "psycopg.Connection[Any]":
        """A second connection. Unlike the other methods, it raises psycopg's own errors."""
        connection = psycopg.connect(autocommit=True, **self._options)
        for channel in (RUNS_CHANNEL, OFFERS_CHANNEL, f"creche_{self.me}"):
            connection.execute(f"LISTEN {channel}".encode())
        return connection

    def close(self) -> None:
        if self._connection:
            with contextlib.suppress(psycopg.Error):
                self._connection.execute("UPDATE owners SET owner = 0 WHERE owner = %s", [self.me])
            self._connection.close()

    def _commit(self, writes: Sequence[Write], lost: set[str]) -> set[str]:
        appends = [write for write in writes if isinstance(write, Append)]
        begun = [
            (append.root_id, self.me, bool(first.source.files))
            for append in appends
            for first, _ in append.events[:1]
            if isinstance(first, ev.RunStarted) and not first.ancestors
        ]
        with self.transaction():
            if begun:
                self.each("INSERT INTO owners VALUES (?, ?, ?) ON CONFLICT DO NOTHING", begun)
            roots = {append.root_id for append in appends}
            sql = "SELECT root FROM owners WHERE root = ANY(?) AND owner = ? FOR SHARE"
            ours = {root for (root,) in self.query(sql, list(roots), self.me)} - lost
            self._write([w for w in writes if not isinstance(w, Append) or w.root_id in ours])
            kept = [append for append in appends if append.root_id in ours]
            if ended := [
                (a.root_id,) for a in kept if a.finished and a.summary.run_id == a.root_id
            ]:
                self.each("DELETE FROM owners WHERE root = ?", ended)
            news = [(RUNS_CHANNEL, root) for root in ours]
            news += [(OFFERS_CHANNEL, "")] * any(
                not o.effect.claim for a in kept for o in a.offered
            )
            self.each("SELECT pg_notify(?, ?)", news)
        return lost | (roots - ours)

    def _unwritten(self, append: Append) -> Append | None:
        sql = "SELECT body FROM events WHERE run = ? AND seq >= ? ORDER BY seq"
        rows = self.query(sql, append.summary.run_id, append.events[0].event.seq)
        there = self._read(ev.decode_event, rows)
        ours = [ev.decode_event(body) for _, body in append.events[: len(there)]]
        return replace(append, events=append.events[len(there) :]) if there == ours else None

    def _prepare(self) -> None:
        with self.transaction():
            self.query("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
            if not self.query("SELECT to_regclass('creche.format')")[0][0]:
                for sql in ("CREATE SCHEMA IF NOT EXISTS creche", *_OWN_TABLES):
                    self.query(sql)
            [(found,)] = self.query("SELECT version FROM format")
            self.query("UPDATE format SET version = ?", self._migrate(found))

    def _open(self) -> "psycopg.Connection[Any]":
        if self._connection and (self._in_transaction or not self._connection.closed):
            return self._connection
        if self._refusal and time.monotonic() < self._refusal[0]:
            raise psycopg.OperationalError(
                str(self._refusal[1])
            )  # So the calls in line fail at once.
        try:
            connection = psycopg.connect(autocommit=True, **self._options)
        except psycopg.errors.ConnectionTimeout as error:
            self._refusal = (time.monotonic() + 2, error)
            raise
        try:
            connection.execute(
                f"SET search_path = creche; SET idle_session_timeout = '{SILENCE_S}s'; "
                f"SET idle_in_transaction_session_timeout = '{SILENCE_S}s'; SELECT "
                "set_config('synchronous_commit', 'on', false) "
                "WHERE current_setting('synchronous_commit') = 'off'".encode()
            )
            connection.execute("SELECT pg_advisory_lock(%s)", [self.me])
        except psycopg.Error:
            connection.close()
            raise
        self._connection, self.connected_at = connection, time.monotonic()
        return connection

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        self._depth, self._heard_at = self._depth + 1, time.monotonic()
        try:
            yield
        except psycopg.errors.UniqueViolation:
            raise
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0]
            kind = CrecheError if isinstance(error, _BAD_WRITES) else StoreOutage
            raise kind(
                f"Cannot use the store {self.name}: {cause}. Check CRECHE_STORE, and that the "
                "server is up. Runs go on once it can be reached.",
                "unavailable",
            ) from None
        finally:
            self._depth -= 1
