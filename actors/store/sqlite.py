"""The default store: one private file, synced before anything is acknowledged."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from creche.actors.store.sql import RESERVATION_S, Append, Row, Store, Write, decode_offer
from creche.protocol.base.errors import CrecheError, StoreOutage
from creche.protocol.run.queue import Offer

_PAGE_CHARS = 2**18
_BAD_WRITES = (sqlite3.DataError, sqlite3.IntegrityError)  # No retry helps these.


class SqliteStore(Store):
    """A store that one supervisor has to itself."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._reserved: dict[str, float] = {}  # One supervisor has the file, so memory will do.
        with self._translated():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except CrecheError:
            self._db.close()
            raise

    def query(self, sql: str, *values: Any) -> list[Row]:
        with self._translated():
            return self._db.execute(sql, values).fetchall()

    def each(self, sql: str, rows: Sequence[Row]) -> None:
        with self._translated():
            self._db.executemany(sql, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.query("BEGIN IMMEDIATE")
        try:
            yield
            self.query("COMMIT")
        finally:
            if self._db.in_transaction:
                self.query("ROLLBACK")

    def commit(self, writes: Sequence[Write]) -> set[str]:
        for write in writes:
            if self._reserved and isinstance(write, Append):
                for effect_id in (*write.unoffered, *(offer.effect.id for offer in write.offered)):
                    self._reserved.pop(effect_id, None)
        return super().commit(writes)

    def reserve(self, queues: Sequence[str], able: frozenset[str]) -> Offer | None:
        free, values = self._free_offers(queues, able)
        rows = self.query(f"SELECT effect, body {free} LIMIT ?", *values, len(self._reserved) + 1)
        for effect_id, body in rows:
            if self._reserved.get(effect_id, 0) < time.monotonic():
                self._reserved[effect_id] = time.monotonic() + RESERVATION_S
                return decode_offer(body)
        return None

    def prune(self, before: float, dry_run: bool, kept: Sequence[str] = ()) -> list[str]:
        pruned = super().prune(before, dry_run, kept)
        if pruned and not dry_run:
            with contextlib.suppress(CrecheError):  # It needs room for a copy, and can wait.
                self.query("VACUUM")
                self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        return pruned

    def close(self) -> None:
        self._db.close()

    def _first_rows(self, sql: str, *values: Any) -> tuple[list[Row], bool]:
        rows: list[Row] = []
        room = _PAGE_CHARS
        with self._translated(), contextlib.closing(self._db.execute(sql, (*values, -1))) as cursor:
            for row in cursor:
                rows.append(row)
                room -= len(row[0] or "")
                if room <= 0:
                    break
        return rows, room <= 0

    def _prepare(self) -> None:
        [(found,)] = self.query("PRAGMA user_version")
        with self.transaction():
            latest = self._migrate(found)
            if latest != found:
                self.query(f"PRAGMA user_version = {latest}")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            self.query(f"PRAGMA {pragma}")

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            # Only an error from SQLite itself has a name: not one of the module's, or the OS's.
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise self.damaged(str(error)) from None
            kind = CrecheError if isinstance(error, _BAD_WRITES) else StoreOutage
            raise kind(
                f"Cannot use the store {self.name}: {error}. Check that its disk has room and "
                "that you may write there. Runs go on once it can be written.",
                "unavailable",
            ) from None
