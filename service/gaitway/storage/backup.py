"""Backups: a folder with the records as SQLite and the files that they name, whichever parts the service uses.

Galleries are left out, since the sequences give them again. So are jobs' uploads, results and files, which are
promised to go within days.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access import chain
from gaitway.access.replay import replay_within
from gaitway.jobs.worker import Workers
from gaitway.service import Service, get_fact
from gaitway.storage.blobs import FolderStore
from gaitway.storage.layout import UNFINISHED, model_prefix
from gaitway.storage.ledger import Ledger
from gaitway.storage.records import Records
from gaitway.storage.tables import AppliedEntry, EnrollmentRow, JobRow, ModelRow, ParticipantRow, StudyRow, Table
from gaitway.studies.indexing import repair
from gaitway_models.bundle import MANIFEST, checksum
from gaitway_models.errors import GaitwayError

INDEX, RECORDS, FILES = "backup.json", "records.db", "files"
ROUNDS = 5


class Summary(BaseModel):
    made_at: datetime
    studies: int
    participants: int
    enrollments: int
    audit_head: str


class Restored(Summary):
    replayed: int  # Later erasures, revocations and narrowed consents.


class Index(Summary):
    format: Literal[1] = 1
    checksums: dict[str, str]


def back_up(service: Service, target: Path) -> Summary:
    """Safe beside a running service. The folder appears only when it is whole."""
    if target.exists() and any(target.iterdir()):
        raise GaitwayError("already_exists", f"{target} is not empty. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with service.records.write() as session:
        chain.append(session, "backup.create", by="shell")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        folder = Path(scratch, "backup")
        folder.mkdir(mode=0o700)
        checksums: dict[str, str] = {}
        for _ in range(ROUNDS):  # A file that was erased or replaced meanwhile calls for a later snapshot.
            summary, keys = _snapshot(service, folder)
            for unwanted in checksums.keys() - {f"{FILES}/{key}" for key in keys}:
                del checksums[unwanted]
                (folder / unwanted).unlink()
            if not (missing := [key for key in keys if not _copy_file(service, key, folder, checksums)]):
                break
        else:
            detail = f"The stored file {missing[0]} is missing. Put it back, or delete its enrolment."
            raise GaitwayError("storage_unavailable", detail)
        index = Index(**summary.model_dump(), checksums={RECORDS: checksum(folder / RECORDS), **checksums})
        (folder / INDEX).write_text(index.model_dump_json(indent=1))
        os.sync()
        folder.replace(target)
    return summary


def _snapshot(service: Service, folder: Path) -> tuple[Summary, list[str]]:
    (folder / RECORDS).unlink(missing_ok=True)
    with _records_in(folder) as copy:
        with copy.write() as session:
            with service.records.snapshot() as source:
                _copy_rows(source, session)
            _drop_job_data(session)
            keys = [
                key
                for row in session.execute(select(EnrollmentRow.sequence_key, EnrollmentRow.video_key))
                for key in row
            ]
            for model in session.scalars(select(ModelRow)):
                keys += [model_prefix(model.id) + name for name in (MANIFEST, *model.manifest["checksums"])]
            summary = _summary(session, clock.moment(clock.now()))
        copy.scrub()
    return summary, [key for key in keys if key]


def _drop_job_data(session: Session) -> None:
    stopped = {"code": "cancelled", "detail": "The service was restored from a backup. Send it again.", "context": {}}
    jobs, later = update(JobRow).where(JobRow.kind != "erasure"), clock.now() + 30 * clock.DAY
    session.execute(jobs.where(JobRow.status == "succeeded", JobRow.gone.is_(None)).values(gone="result_expired"))
    session.execute(jobs.values(error=None).where(JobRow.lane == "study"))
    session.execute(jobs.where(JobRow.status.in_(UNFINISHED)).values(status="failed", error=stopped, expires_at=later))
    session.execute(jobs.values(dict.fromkeys(("params", "result", "upload_key", "file_key", "file", "idempotency"))))
    session.execute(jobs.where(JobRow.export.is_not(None)).values(expires_at=None))
    session.execute(update(JobRow).values(lease=None, due=0))
    session.execute(update(StudyRow).values(encoding_job=None, next_model=None, next_gallery=None))


def _copy_file(service: Service, key: str, folder: Path, checksums: dict[str, str]) -> bool:
    if (name := f"{FILES}/{key}") not in checksums:
        try:
            pieces, digest = service.blobs.stream(key), hashlib.sha256()
        except FileNotFoundError:
            return False
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
        checksums[name] = digest.hexdigest()
    return True


def restore(service: Service, folder: Path, ledger: Path | None, no_ledger: bool, replace: bool) -> Restored:
    """Into a stopped service. Nothing changes until the backup and the ledger have been checked."""
    index = _checked_index(folder)
    galleries = service.galleries  # An embedded service that is running holds them.
    service.records.migrate()
    with service.records.read() as session:
        if not replace and session.scalar(select(func.count()).select_from(StudyRow)):
            raise GaitwayError(
                "already_exists", "This service has studies. Add --replace to discard all that it holds."
            )
    with tempfile.TemporaryDirectory(dir=service.scratch, prefix="job-restore-") as scratch:
        shutil.copyfile(folder / RECORDS, Path(scratch, RECORDS))
        with _records_in(Path(scratch)) as copy, copy.read() as source:
            _bring_ledger(service, source, ledger, no_ledger)
            keys = {name.removeprefix(f"{FILES}/") for name in index.checksums} - {RECORDS}
            for key in keys:
                with (folder / FILES / key).open("rb") as file:
                    service.blobs.put(key, file)
            for name in galleries.names():
                galleries.drop(name)
            with service.records.write() as session:
                for table in reversed(Table.metadata.sorted_tables):
                    session.execute(delete(table))
                _copy_rows(source, session)
                service.adopt_identity(session)
                chain.append(session, "backup.restore", made_at=index.made_at, no_ledger=no_ledger, by="shell")
                replayed = replay_within(service, session)
    service.prepare_ledger()
    service.blobs.delete(
        [key for prefix in ("studies/", "models/") for key in service.blobs.list(prefix) if key not in keys]
    )
    Workers(service).drain("erasure")
    service.records.scrub()
    with service.records.read() as session:
        studies = session.scalars(select(StudyRow.id)).all()
    for study_id in studies:
        repair(service, study_id)
    Workers(service).drain("study")
    with service.records.read() as session:
        return Restored(**_summary(session, index.made_at).model_dump(), replayed=replayed)


def _checked_index(folder: Path) -> Index:
    try:
        index = Index.model_validate_json((folder / INDEX).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise GaitwayError(
            "bad_backup", f"{folder} has no {INDEX} that this release reads. Name a backup's folder."
        ) from None
    for name in {RECORDS, *index.checksums}:
        path = folder / name
        inside = name == RECORDS or (name.startswith(f"{FILES}/") and ".." not in name.split("/"))
        if not (inside and path.is_file() and checksum(path) == index.checksums.get(name)):
            raise GaitwayError("bad_backup", f"{name} is missing or damaged. Use another copy of the backup.")
    return index


def _bring_ledger(service: Service, source: Session, folder: Path | None, no_ledger: bool) -> None:
    service_id, origin = get_fact(source, "id") or "", get_fact(source, "ledger")
    own = service.ledger_of(service_id)
    given = Ledger(FolderStore(folder), f"{service_id}/") if folder else own
    whole = given.origin() == origin and set(source.scalars(select(AppliedEntry.id))) <= given.entry_ids()
    if not whole and not no_ledger:
        raise GaitwayError(
            "ledger_missing",
            "This service's ledger is missing or incomplete, so people who withdrew after the backup would return. "
            "Name its folder with --ledger. If none exists any more, add --no-ledger and repeat those withdrawals.",
        )
    given.copy_to(own)
    if whole and origin:
        own.begin(origin)


@contextmanager
def _records_in(folder: Path) -> Iterator[Records]:
    records = Records(None, folder)
    try:
        records.migrate()
        yield records
    finally:
        records.engine.dispose()


def _copy_rows(source: Session, target: Session) -> None:
    for table in Table.metadata.sorted_tables:
        for rows in (
            source.connection().execute(select(table).execution_options(yield_per=2000)).mappings().partitions()
        ):
            target.connection().execute(insert(table), [dict(row) for row in rows])


def _summary(session: Session, made_at: datetime) -> Summary:
    return Summary(
        made_at=made_at,
        studies=session.execute(select(func.count()).where(StudyRow.deleted.is_(False))).scalar_one(),
        participants=session.execute(select(func.count(ParticipantRow.id))).scalar_one(),
        enrollments=session.execute(select(func.count(EnrollmentRow.id))).scalar_one(),
        audit_head=chain.head(session).head,
    )
