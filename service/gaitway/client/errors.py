"""One exception for each family of error codes. A failed job raises the same one as a refusal at once."""

from typing import Any, ClassVar

from gaitway_models.errors import GaitwayError


class ApiError(GaitwayError):
    codes: ClassVar[tuple[str, ...]] = ()
    statuses: ClassVar[tuple[int, ...]] = ()  # For codes that this version does not know.


class AccessError(ApiError):
    """The key is missing, wrong, expired or revoked, or its role is too low."""

    codes = ("unauthorized", "forbidden")
    statuses = (401, 403)


class NotFoundError(ApiError):
    """It does not exist, belongs to another study, or is no longer kept."""

    codes = ("not_found", "unknown_model", "result_expired", "result_erased")
    statuses = (404, 410)


class ConsentError(ApiError):
    """No live consent covers this."""

    codes = ("unknown_participant", "consent_required", "consent_expired", "participant_withdrawn", "study_ended")


class ClipError(ApiError):
    """The clip cannot be used. `detail` says how to film or send it again."""

    codes = (
        "unreadable_clip", "clip_too_large", "no_person", "several_people", "person_too_small", "too_few_frames",
        "not_walking", "bad_sequence", "model_mismatch",
    )  # fmt: skip


class RequestError(ApiError):
    """An argument is wrong."""

    codes = ("invalid_request", "request_too_large", "bad_bundle")


class ConflictError(ApiError):
    """The request contradicts what is stored."""

    codes = ("already_exists", "duplicate_clip", "idempotency_conflict", "not_enrolled", "conflict")
    statuses = (409, 412)


class BusyError(ApiError):
    """The service asked the client to wait for longer than its patience."""

    codes = ("rate_limited", "queue_full")
    statuses = (429,)


class UnavailableError(ApiError):
    """The service, or a part of it, is down or cannot be reached."""

    codes = (
        "unreachable", "bad_response", "gallery_unavailable", "encoder_unavailable", "storage_unavailable",
        "records_unavailable", "disk_full",
    )  # fmt: skip
    statuses = (502, 503, 504, 507)


class JobError(ApiError):
    """The work was cancelled, or failed through no fault of the request."""

    codes = ("cancelled", "worker_lost", "internal_error", "encoder_failed")
    statuses = (500,)


class WaitTimeout(GaitwayError):
    """The job is still under way. `context["job"]` is its id."""


def error_for(code: str, detail: str, context: dict[str, Any] | None = None, status: int | None = None) -> ApiError:
    """`status` is None for a failed job."""
    families = ApiError.__subclasses__()
    matches = [it for it in families if code in it.codes] or [it for it in families if status in it.statuses]
    fallback = JobError if status is None else RequestError
    return (matches[0] if matches else fallback)(code, detail, context)
