"""Transactions on SQLite or PostgreSQL.

Writers take turns, across processes. Nearly every write extends the audit chain, which is serial anyway, and
it lets a use case check and then change without a race.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, exc, inspect, make_url
from sqlalchemy.orm import Session

from gaitway_models.errors import GaitwayError

T = TypeVar("T")
REVISION = "0001"
WRITE_LOCK = 0x67616974
PERSONAL_TABLES = ("participants", "enrollments", "jobs")
SCRUB_SECONDS = 20
SMALL_BYTES = 16 * 2**20  # Rewritten in about a tenth of a second.

# Emptying a table frees all its pages and its indexes' pages, which secure_delete fills with zeros.
_REWRITE_PARTICIPANTS = (
    "PRAGMA foreign_keys=OFF",
    "BEGIN IMMEDIATE",
    "CREATE TEMP TABLE kept AS SELECT * FROM participants",
    "DELETE FROM participants",
    "INSERT INTO participants SELECT * FROM kept",
    "DROP TABLE kept",
    "COMMIT",
)


def open_engine(url: str | None, data: Path) -> Engine:
    address = make_url(url) if url else URL.create("sqlite", database=str(data / "records.db"))
    if address.get_backend_name() != "sqlite":
        return create_engine(
            address.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_size=10,
            max_overflow=5,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 5},
        )
    engine = create_engine(
        address, hide_parameters=True, pool_size=16, max_overflow=-1, pool_use_lifo=True, connect_args={"timeout": 60}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None  # Transactions are begun by hand.
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "secure_delete=ON",
            "temp_store=MEMORY",
            "foreign_keys=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def after_commit(session: Session, action: Callable[[], object]) -> None:
    session.info.setdefault("after_commit", []).append(action)


def chunks(values: Collection[T], size: int = 5000) -> Iterator[list[T]]:
    """Few enough for one `IN (...)`."""
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


class Records:
    """Rows stay readable after their block."""

    def __init__(self, url: str | None, data: Path) -> None:
        self.engine = open_engine(url, data)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._writer = threading.Lock()
        self._begin = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"

    def read(self) -> Session:
        return Session(self.engine, expire_on_commit=False, autoflush=False)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """Several reads of one moment."""
        with self.read() as session:
            begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            session.connection().exec_driver_sql(begin)
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._writer, Session(self.engine, expire_on_commit=False) as session:
            session.connection().exec_driver_sql(self._begin)
            yield session
            session.commit()
        for action in session.info.get("after_commit", ()):
            action()

    def revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def migrate(self, revision: str = REVISION) -> None:
        if self.revision() == revision:
            return  # Alembic is slow to import.
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", "gaitway.storage:migrations")
        try:
            with self.write() as session:
                settings.attributes["connection"] = session.connection()
                command.upgrade(settings, revision)
        except util.CommandError as error:
            raise GaitwayError("newer_data", "A later release wrote these records. Upgrade Gaitway.") from error

    def scrub(self, whole: bool = True) -> None:
        """Leave no deleted row in the database's files. Writers wait meanwhile.

        Without `whole`, a large database rewrites only the table of pseudonyms, so that searches go on.
        """
        if self.is_sqlite:
            self._scrub_sqlite(whole)
        else:
            self._scrub_postgres(whole)

    def _scrub_sqlite(self, whole: bool) -> None:
        # secure_delete alone misses the copies that a page split leaves in a page's unused middle.
        with self._writer, self.engine.connect() as connection:
            size = connection.exec_driver_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if size.scalar_one() < SMALL_BYTES or whole:
                connection.exec_driver_sql("VACUUM")
            else:
                try:
                    for statement in _REWRITE_PARTICIPANTS:
                        connection.exec_driver_sql(statement)
                finally:
                    connection.rollback()
                    connection.exec_driver_sql("PRAGMA foreign_keys=ON")
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=200")  # A long reader must not hold up the writers.
            try:
                for _ in _attempts():
                    with self._writer:
                        if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                            return
            finally:
                connection.exec_driver_sql("PRAGMA busy_timeout=60000")

    def _scrub_postgres(self, whole: bool) -> None:
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            # VACUUM keeps whatever an older snapshot could still see.
            horizon = connection.exec_driver_sql("SELECT pg_current_xact_id()::xid::text").scalar_one()
            for _ in _attempts():
                if not connection.exec_driver_sql(
                    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                    "AND pid <> pg_backend_pid() AND greatest(age(backend_xmin), age(backend_xid)) > age(%s::xid)",
                    (horizon,),
                ).scalar_one():
                    break
            for table in PERSONAL_TABLES:
                size = connection.exec_driver_sql(f"SELECT pg_total_relation_size('{table}')").scalar_one()
                full = whole or table == "participants" or size < SMALL_BYTES
                connection.exec_driver_sql(f"VACUUM {'FULL' if full else ''} {table}")
            for statement in ("SELECT pg_switch_wal()", "CHECKPOINT"):  # These let the server drop its old log.
                with suppress(exc.ProgrammingError):  # They need privileges. The tables' files are clean anyway.
                    connection.exec_driver_sql(statement)


def _attempts() -> Iterator[None]:
    deadline = time.monotonic() + SCRUB_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)
    raise GaitwayError("records_unavailable", "A long read of the database holds up the erasure, which will go on.")
