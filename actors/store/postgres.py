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
RUNS_CHANNEL = "creche_runs"
OFFERS_CHANNEL = "creche_offers"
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
    portable: bool  # Its process is in a bundle, so any supervisor can run it.


class Census(NamedTuple):
    """Which supervisors are alive, and who has which runs."""

    alive: set[int]
    mine: set[str]
    orphans: list[Orphan]


class PostgresStore(Store):
    """One supervisor's connection to the shared store. `me` is that supervisor's number."""

    shared = True

    def __init__(self, url: str) -> None:
        given = _parsed(url)
        self.name = "postgresql://{host}:{port}/{dbname}".format_map(_UNNAMED | given)
        self.me = secrets.randbits(62) + 2**62
        self.connected_at = 0.0
        timeouts = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
        self._options: dict[str, Any] = timeouts | given | {"client_encoding": "utf8"}
        self._connection: psycopg.Connection[Any] | None = None
        self._in_transaction = False
        self._may_take_long = False
        self._calls_under_way = 0
        self._heard_at = 0.0
        self._connect_error: psycopg.Error | None = None
        self._next_connect_at = 0.0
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
        rest: list[Write] = []
        lost: set[str] = set()
        for write in writes:
            if not isinstance(write, Append):
                rest.append(write)
            elif unwritten := self._unwritten(write):
                rest.append(unwritten)
            else:
                lost.add(write.root_id)
        return self._commit(rest, lost)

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
        self.query(f"DELETE FROM mail WHERE NOT recipient IN ({_ALIVE})")
        return Census(alive, mine, [Orphan(*row) for row in orphans])

    def owner_of(self, root_id: str) -> int | None:
        """The supervisor that has a run: 0 if none has, and None if it has ended or is unknown."""
        sql = "SELECT coalesce(owner, 0) FROM runs LEFT JOIN owners USING (root)"
        rows = self.query(f"{sql} WHERE id = ? AND finished = 0", root_id)
        return rows[0][0] if rows else None

    def take_over(self, root_id: str) -> list[str]:
        """Own a family. Gives its unfinished runs, parents first, or none if another has it."""
        sql = f"""INSERT INTO owners VALUES (?, ?, true) ON CONFLICT (root) DO UPDATE
            SET owner = excluded.owner
            WHERE owners.owner = excluded.owner OR NOT owners.owner IN ({_ALIVE}) RETURNING root"""
        if not self.query(sql, root_id, self.me):
            return []
        sql = "SELECT id FROM runs WHERE root = ? AND finished = 0 ORDER BY id <> root, started"
        return [run_id for (run_id,) in self.query(sql, root_id)]

    def hand_over(self, root_id: str, successor: int) -> None:
        """Give a family to another supervisor, or with 0 to nobody."""
        sql = "UPDATE owners SET owner = ? WHERE root = ? AND owner = ?"
        self.query(sql, successor, root_id, self.me)

    def workspace_of(self, run_id: str) -> str:
        rows = self.query("SELECT workspace FROM runs WHERE id = ?", run_id)
        return rows[0][0] if rows else ""

    def prune(self, before: float, dry_run: bool, kept: Sequence[str] = ()) -> list[str]:
        self._may_take_long = True
        try:
            return super().prune(before, dry_run, kept)
        finally:
            self._may_take_long = False

    def hang_up_after(self, seconds: float) -> None:
        """Fail the call that another thread is making, if the server has been silent so long."""
        connection = self._connection
        is_silent = time.monotonic() - self._heard_at > seconds
        if not (connection and is_silent and self._calls_under_way) or self._may_take_long:
            return
        with (
            contextlib.suppress(psycopg.Error, OSError),
            socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)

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
            written = [append for append in appends if append.root_id in ours]
            ended = [(a.root_id,) for a in written if a.finished and a.summary.run_id == a.root_id]
            if ended:
                self.each("DELETE FROM owners WHERE root = ?", ended)
            notices = [(RUNS_CHANNEL, root) for root in ours]
            if any(append.has_unclaimed_offer for append in written):
                notices.append((OFFERS_CHANNEL, ""))
            self.each("SELECT pg_notify(?, ?)", notices)
        return lost | (roots - ours)

    def _unwritten(self, append: Append) -> Append | None:
        """The part of it that the store lacks, or None if the store has other events there."""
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
        if time.monotonic() < self._next_connect_at:  # So that the calls in line fail at once.
            raise psycopg.OperationalError(str(self._connect_error))
        try:
            connection = psycopg.connect(autocommit=True, **self._options)
        except psycopg.errors.ConnectionTimeout as error:
            self._connect_error = error
            self._next_connect_at = time.monotonic() + 2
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
        self._connection = connection
        self.connected_at = time.monotonic()
        return connection

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        self._calls_under_way += 1
        self._heard_at = time.monotonic()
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
            self._calls_under_way -= 1


def _parsed(url: str) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:  # Its text may quote the password.
        raise CrecheError(
            "The store's URL cannot be read. Write postgresql://user:password@host/database, "
            "with any special character percent-encoded."
        ) from None
    # Such a character puts a part of the password into the host or the port.
    ports = str(given.get("port", 0)).replace(",", "")
    if "@" in str(given.get("host")) or not ports.isdigit():
        raise CrecheError("The store's URL has a special character. Percent-encode it.")
    return given
