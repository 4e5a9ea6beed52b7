"""A budget's limits and charges, in an SQLite file that processes can share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4
from zlib import crc32

# SQLite's header has a place for each. The first spells "skrb".
APPLICATION_ID, FORMAT = 0x736B7262, 1
# A charge holds the lock for milliseconds, so only a stuck process outlasts this.
PATIENCE_SECONDS = 60
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE budget (
    id TEXT, epsilon REAL, delta REAL, rho REAL, unit TEXT, checksum INTEGER
);
CREATE TABLE charges (
    number INTEGER PRIMARY KEY, rho REAL, epsilon REAL, selection_delta REAL,
    time TEXT, estimator TEXT, parameters TEXT, unit TEXT, label TEXT
);
CREATE TRIGGER no_update BEFORE UPDATE ON charges
    BEGIN SELECT RAISE(ABORT, 'charges are append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON charges
    BEGIN SELECT RAISE(ABORT, 'charges are append-only'); END;
"""


class Limits(NamedTuple):
    """A budget's arguments."""

    epsilon: float | None = None
    delta: float = 1e-6
    rho: float | None = None
    unit: str = "row"


class Charge(NamedTuple):
    """The fields of a `Cost`, and what it paid for. Old pickles hold the first two."""

    rho: float
    epsilon: float | None
    selection_delta: float = 0.0
    time: str | None = None
    estimator: str | None = None
    parameters: str = "{}"
    unit: str | None = None
    label: str | None = None


class Contents(NamedTuple):
    """A file's budget. The `id` tells it from any other that is made at its path."""

    id: str
    limits: Limits
    charges: list[Charge]

    @property
    def checksum(self) -> int:
        """SQLite itself would not notice a changed number, or a lost row."""
        rows = [(self.id, *self.limits), *map(tuple, self.charges)]
        return crc32(ascii(rows).encode())


def create(path: Path, limits: Limits) -> None:
    """Make the file, unless there is one. No process ever sees it half made."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} for the budget.")
    new = Contents(uuid4().hex, limits, [])
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(f"BEGIN; {SCHEMA}")
            row = new.id, *limits, new.checksum
            db.execute("INSERT INTO budget VALUES (?, ?, ?, ?, ?, ?)", row)
        with suppress(FileExistsError):  # unlike a rename, a link replaces nothing
            path.hardlink_to(draft)


@contextmanager
def opened(path: Path, *, write: bool = False) -> Iterator[Contents]:
    """The contents. With `write`, under a lock, and appended charges are committed."""
    if not path.exists():
        raise FileNotFoundError(
            f"There is no budget at {path}. If it was moved, open it at its new path. "
            "A new one needs `epsilon` or `rho`."
        )
    uri = f"{path.as_uri()}?mode=rw"  # which never creates a file
    try:
        with closing(sqlite3.connect(uri, PATIENCE_SECONDS, uri=True)) as db, db:
            _check_header(db, path)
            # Deleting the journal to commit is slower, and a power cut can undo it.
            db.execute("PRAGMA journal_mode = PERSIST")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            contents = _read(db)
            known = len(contents.charges)
            yield contents
            for charge in contents.charges[known:]:
                db.execute(f"INSERT INTO charges VALUES (NULL{', ?' * 8})", charge)
                db.execute("UPDATE budget SET checksum = ?", [contents.checksum])
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise ValueError(f"The budget at {path} can't be used: {error}.") from error


def _check_header(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise ValueError(f"{path} is empty, damaged or not the file of a budget.")
    if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
        raise ValueError(
            f"The budget at {path} was stored by a later release of sklearn_robust. "
            "Upgrade to open it."
        )


def _read(db: sqlite3.Connection) -> Contents:
    rows = db.execute(
        f"SELECT {', '.join(Charge._fields)} FROM charges ORDER BY number"
    )
    charges = [*map(Charge._make, rows)]
    head = db.execute(f"SELECT id, {', '.join(Limits._fields)}, checksum FROM budget")
    for name, *limits, checksum in head.fetchall():
        if (contents := Contents(name, Limits(*limits), charges)).checksum == checksum:
            return contents
    raise sqlite3.DatabaseError("the file is damaged, or was edited")
