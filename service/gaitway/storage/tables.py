"""The records. A pseudonym stands in one column only; everything else names people by a random id.

Times are seconds since the epoch. A change here needs a migration.
"""

import secrets
import time
from datetime import date
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from gaitway import clock


def new_id() -> str:
    """Later ids sort after earlier ones, so lists are paged by id."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def _now() -> float:
    return clock.now()


class Table(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        int: BigInteger,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
    }


class Fact(Table):
    """Single values about the whole service."""

    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class ModelRow(Table):
    __tablename__ = "models"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str | None] = mapped_column(unique=True)
    manifest: Mapped[dict[str, Any]]  # Without its training subjects.
    subjects: Mapped[list[str]]  # Their keyed hashes.


class StudyRow(Table):
    __tablename__ = "studies"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(index=True)
    deleted: Mapped[bool] = mapped_column(default=False)  # The row stays, for its receipts.
    purpose: Mapped[str]
    approval: Mapped[str]
    ends_on: Mapped[date]
    model: Mapped[str]
    gallery: Mapped[str]
    indexed: Mapped[int] = mapped_column(default=0)  # How many enrolments the gallery must hold.
    revision: Mapped[int] = mapped_column(default=0)  # Rises with each change of enrolments or consents.
    encoding_job: Mapped[str | None]
    next_model: Mapped[str | None]
    next_gallery: Mapped[str | None]
    calibration: Mapped[dict[str, Any] | None]
    created_at: Mapped[float] = mapped_column(default=_now)


class KeyRow(Table):
    __tablename__ = "keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    study_id: Mapped[str | None] = mapped_column(ForeignKey("studies.id"), index=True)
    holder: Mapped[str]
    role: Mapped[str]
    expires_on: Mapped[date | None]
    revoked: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default=_now)


class ParticipantRow(Table):
    __tablename__ = "participants"
    __table_args__ = (
        Index("ix_participants_pseudonym", "study_id", "pseudonym", unique=True),
        Index("ix_participants_study", "study_id", "id"),
        Index("ix_participants_consent", "study_id", "consent_hash", "expires_on"),
        Index("ix_participants_expiry", "study_id", "expires_on"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"))
    pseudonym: Mapped[str]
    reference: Mapped[str]
    consent_hash: Mapped[str]
    consent_hashes: Mapped[list[str]]  # Of every reference that the person has had.
    expires_on: Mapped[date]
    scopes: Mapped[list[str]]
    lapse_seen: Mapped[float | None]  # On the witnessed clock; see `access.retention`.
    mentioned: Mapped[bool] = mapped_column(default=False)  # A request has put the pseudonym in another table.
    created_at: Mapped[float] = mapped_column(default=_now)


class Tombstone(Table):
    """What remains of someone who was erased: keyed hashes of the pseudonym and of the consent references."""

    __tablename__ = "tombstones"

    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    consent_hashes: Mapped[list[str]]


class EnrollmentRow(Table):
    __tablename__ = "enrollments"
    __table_args__ = (
        Index("ix_enrollments_study", "study_id", "id"),
        Index("ix_enrollments_digest", "study_id", "digest"),
        Index("ix_enrollments_state", "study_id", "state", "extractor", "participant_id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"))
    participant_id: Mapped[str] = mapped_column(ForeignKey("participants.id"), index=True)
    # `indexed` if the gallery has it, else `pending`; `unreadable` if the study's model cannot read it.
    state: Mapped[str] = mapped_column(default="pending")
    visit: Mapped[str | None]
    tags: Mapped[list[str]]
    digest: Mapped[str]  # Of the frames.
    source: Mapped[str]  # Of the file that was sent, with its target and interval.
    sequence_key: Mapped[str]
    video_key: Mapped[str | None]
    options: Mapped[dict[str, Any] | None]  # A video's target and interval; None for a sequence file.
    frames: Mapped[int]
    modalities: Mapped[str]  # Separated by spaces.
    silhouette_size: Mapped[int | None]
    extractor: Mapped[str | None]
    quality: Mapped[dict[str, Any]]
    created_at: Mapped[float] = mapped_column(default=_now)


class JobRow(Table):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_queue", "status", "lane", "study_id", "rank"),
        Index("ix_jobs_study", "study_id", "id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"))
    key_id: Mapped[str | None]  # None for the service's own jobs.
    kind: Mapped[str]
    lane: Mapped[str]
    rank: Mapped[float]
    status: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    tries: Mapped[int] = mapped_column(default=0)
    lease: Mapped[str | None]  # Held until the worker has let go of the job's data, even if the job was cancelled.
    due: Mapped[float] = mapped_column(default=0.0)  # When the lease ends, or when a queued job may start.
    idempotency: Mapped[str | None] = mapped_column(unique=True)
    fingerprint: Mapped[str | None]
    params: Mapped[dict[str, Any] | None]  # Dropped when the job ends.
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    subjects: Mapped[str] = mapped_column(default="")  # The ids of everybody in it, separated by spaces.
    consent_hash: Mapped[str | None]  # Of a probe.
    export: Mapped[dict[str, Any] | None]  # Outlives the file, for receipts.
    upload_key: Mapped[str | None]
    file_key: Mapped[str | None]  # A probe's preview, a report or an export.
    file: Mapped[dict[str, Any] | None]
    gone: Mapped[str | None]  # Why the result is no more: `result_expired` or `result_erased`.
    created_at: Mapped[float] = mapped_column(default=_now)
    finished_at: Mapped[float | None]
    expires_at: Mapped[float | None] = mapped_column(index=True)


class AuditRow(Table):
    """All text, so that what is read back is exactly what was hashed."""

    __tablename__ = "audit"
    __table_args__ = (Index("ix_audit_study", "study_id", "seq"),)

    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[str]
    study_id: Mapped[str | None]
    study: Mapped[str | None]
    key_id: Mapped[str | None]
    holder: Mapped[str | None]
    action: Mapped[str]
    outcome: Mapped[str]
    subjects: Mapped[str]
    detail: Mapped[str]
    hash: Mapped[str]


class AppliedEntry(Table):
    """The ledger's entries that these records already follow."""

    __tablename__ = "applied_entries"

    id: Mapped[str] = mapped_column(primary_key=True)
