"""SQLite and PostgreSQL, with the same migrations. Each `Service` here stands for one process."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, exc, select

from gaitway.access import mentions
from gaitway.service import get_fact, set_fact
from gaitway.storage.records import REVISION, after_commit
from gaitway.storage.tables import ParticipantRow, Table
from tests.contracts.parts import add_study, refused
from tests.gallery.traces import files_holding


def participant(study, pseudonym):
    return ParticipantRow(
        id=secrets.token_hex(8),
        study_id=study.id,
        pseudonym=pseudonym,
        reference="form-1",
        consent_hash="-",
        consent_hashes=["-"],
        expires_on=date(2999, 12, 31),
        scopes=["train"],
        lapse_seen=1799061688.123456,
    )


def test_processes_that_start_together_migrate_once_to_the_declared_tables(start):
    services = [start(prepared=False) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda service: service.prepare_records(), services))
    assert services[0].records.revision() == REVISION
    assert services[0].fact("id") == services[1].fact("id")
    with services[0].records.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []


def test_records_of_a_later_release_are_refused(start):
    with start().records.write() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with refused("newer_data"):
        start()


def test_values_come_back_as_they_were_and_constraints_hold(start):
    service = start()
    study, names = add_study(service), ["007", "7", "Zoë 步", "zoë 步", "'; --"]
    rows = [participant(study, name) for name in names]
    with service.records.write() as session:
        session.add_all(rows)
    with service.records.read() as session:
        for row in rows:
            found = session.scalars(select(ParticipantRow).where(ParticipantRow.pseudonym == row.pseudonym)).one()
            assert all(getattr(found, each.name) == getattr(row, each.name) for each in row.__table__.columns)
    orphan = participant(study, "orphan")
    orphan.study_id = "unknown"
    for row in (participant(study, "007"), orphan):
        with pytest.raises(exc.IntegrityError), service.records.write() as session:
            session.add(row)


def test_a_failed_write_leaves_nothing_and_triggers_nothing(start):
    service, triggered = start(), []
    with pytest.raises(InterruptedError), service.records.write() as session:
        set_fact(session, "half", "done")
        session.flush()
        after_commit(session, lambda: triggered.append(True))
        raise InterruptedError
    with service.records.read() as session:
        assert (get_fact(session, "half"), triggered) == (None, [])


def test_writers_in_different_processes_take_turns(start):
    def count_up(service):
        for _ in range(15):
            with service.records.write() as session:
                set_fact(session, "count", str(int(get_fact(session, "count") or 0) + 1))

    services = [start() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(count_up, services))
    assert services[0].fact("count") == "45"


def test_a_snapshot_stays_as_it_began(start):
    reader, writer = start(), start()
    with reader.records.snapshot() as snapshot:
        assert get_fact(snapshot, "later") is None
        with writer.records.write() as session:
            set_fact(session, "later", "yes")
        assert get_fact(snapshot, "later") is None
    assert reader.fact("later") == "yes"


def test_a_gallery_has_one_writer_among_processes(start):
    first, second = start(), start()
    with first.locks.gallery("a"), second.locks.gallery("a", wait=False) as same:
        assert not same
        with second.locks.gallery("b", wait=False) as other:
            assert other
    with second.locks.gallery("a", wait=False) as released:
        assert released


def test_scrubbing_leaves_no_deleted_row_in_the_tables_files(start, request, tmp_path):
    service = start()
    study, names = add_study(service), [f"person-{secrets.token_hex(8)}" for _ in range(400)]
    with service.records.write() as session:
        session.add_all(participant(study, name) for name in names)
    folder = tmp_path
    if not service.records.is_sqlite:
        folder = request.getfixturevalue("postgres").data / "base"  # docs/deployment.md says what its log keeps.
        with service.records.write() as session:
            session.connection().exec_driver_sql("ANALYZE participants")  # As autovacuum does; it keeps samples.
            session.connection().exec_driver_sql("CHECKPOINT")
            samples = session.connection().exec_driver_sql("SELECT pg_stats::text FROM pg_stats").scalars()
            assert not any("person-" in sample for sample in samples)  # On disk they would be compressed.
    erased = [name.encode() for name in names[::2]]
    assert files_holding(folder, erased)
    with service.records.write() as session:
        session.execute(delete(ParticipantRow).where(ParticipantRow.pseudonym.in_(names[::2])))
    service.records.scrub()
    assert files_holding(folder, erased) == []
    assert files_holding(folder, [names[1].encode()])


@pytest.mark.stack
@pytest.mark.parametrize("start", ["stack"], indirect=True)
def test_a_process_goes_on_after_postgresql_was_killed(start, postgres):
    service = start()
    with service.locks.gallery("a"), service.records.write() as session:
        set_fact(session, "acknowledged", "yes")
    postgres.restart()
    with service.locks.gallery("a"), service.records.write() as session:
        assert get_fact(session, "acknowledged") == "yes"


@pytest.mark.parametrize(
    ("texts", "mentioned"),
    [
        (["with p07 in May", None], {"P07"}),
        (["100%", "P0_"], set()),
        (["-" * mentions.MAX_SCANNED, "-"], {"P07", "P08"}),
    ],
)
def test_those_whom_a_text_quotes_are_noted(start, texts, mentioned):
    service = start()
    study = add_study(service)
    with service.records.write() as session:
        session.add_all(participant(study, name) for name in ("P07", "P08"))
        mentions.note_anybody(session, study.id, texts)
        assert set(session.scalars(select(ParticipantRow.pseudonym).filter_by(mentioned=True))) == mentioned
