"""What each error code means to a transport, and other people's exceptions as ours."""

import errno
import logging
import sqlite3
import traceback

from pydantic import ValidationError
from sqlalchemy import exc

from gaitway_models.errors import GaitwayError

log = logging.getLogger("gaitway")

_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found unknown_participant unknown_model",
    405: "method_not_allowed",
    409: "consent_expired participant_withdrawn study_ended already_exists duplicate_clip idempotency_conflict "
    "not_enrolled conflict",
    410: "result_expired result_erased",
    413: "clip_too_large request_too_large",
    429: "rate_limited queue_full",
    500: "internal_error encoder_failed",
    503: "gallery_unavailable encoder_unavailable storage_unavailable records_unavailable",
    507: "disk_full",
}
_STATUS = {code: status for status, codes in _CODES.items() for code in codes.split()}
_POSTGRES_DISK_FULL = "53100"


def http_status(code: str) -> int:
    """Any other code is a fault in what was sent."""
    return _STATUS.get(code, 422)


def is_passing(code: str) -> bool:
    """A part is down, and the same work may succeed later."""
    return http_status(code) == 503


def not_found(what: str) -> GaitwayError:
    return GaitwayError("not_found", f"There is no such {what} for this key. Check the name or id.")


def disk_full() -> GaitwayError:
    return GaitwayError("disk_full", "The service's disk is full. Nothing was lost: free some space and send it again.")


def invalid(faults: list[tuple[str, str]]) -> GaitwayError:
    """From (field, message) pairs."""
    detail = "; ".join(f"{field[:80]}: {text.removeprefix('Value error, ')}" for field, text in faults[:10])
    return GaitwayError("invalid_request", f"{detail}.".encode(errors="replace").decode())


def invalid_fields(error: ValidationError) -> GaitwayError:
    return invalid([(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()])


def translate(error: Exception) -> GaitwayError:
    if isinstance(error, GaitwayError):
        return error
    cause = error.orig if isinstance(error, exc.DBAPIError) else error
    if (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
    ):
        return disk_full()
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
        return GaitwayError("records_unavailable", "The database cannot be reached. Try again shortly.")
    # Without the message, which could quote someone's data.
    log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return GaitwayError("internal_error", "The service failed unexpectedly. Its log shows where.")
