"""Between protobuf's messages and the API's schemas and errors."""

from typing import Any, TypeVar

from grpc import StatusCode
from pydantic import Field, ValidationError

from gaitway import faults
from gaitway.api import schemas
from gaitway.v1 import gait_pb2 as pb
from gaitway_models.errors import GaitwayError

Header = pb.EnrollHeader | pb.SearchHeader | pb.VerifyHeader
Fields = TypeVar("Fields", bound=schemas.Request)

_OUTCOMES = {"enrollment": "enroll", "search": "search", "verification": "verify"}
_BY_CODE = {"already_exists": StatusCode.ALREADY_EXISTS, "duplicate_clip": StatusCode.ALREADY_EXISTS}
_BY_HTTP_STATUS = {
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    409: StatusCode.FAILED_PRECONDITION,
    410: StatusCode.NOT_FOUND,
    413: StatusCode.RESOURCE_EXHAUSTED,
    422: StatusCode.INVALID_ARGUMENT,
    429: StatusCode.RESOURCE_EXHAUSTED,
    503: StatusCode.UNAVAILABLE,
    507: StatusCode.RESOURCE_EXHAUSTED,
}


class Delivery(schemas.Request):
    """The fields of a header that REST has in its path, query and HTTP headers."""

    study: str
    wait: float = Field(default=0, ge=0, le=schemas.MAX_WAIT_SECONDS)
    clip_size: int | None = None
    idempotency_key: str | None = Field(min_length=1, max_length=255)


class _JobName(schemas.Request):
    id: schemas.Name


def read_header(header: Header, model: type[Fields], idempotency_key: str | None) -> tuple[Delivery, Fields]:
    """As in a form, an empty text is a field that was not filled in."""
    given = {
        field.name: list(value) if field.is_repeated else value for field, value in header.ListFields() if value != ""
    }
    delivery = {name: given.pop(name) for name in Delivery.model_fields if name in given}
    return _validated(Delivery, delivery | {"idempotency_key": idempotency_key}), _validated(model, given)


def job_id(request: pb.GetJobRequest | pb.WatchJobRequest | pb.CancelJobRequest) -> str:
    return _validated(_JobName, {"id": request.id}).id


def _validated(model: type[Fields], values: dict[str, Any]) -> Fields:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise faults.invalid_fields(error) from None


def job_message(job: schemas.Job) -> pb.Job:
    fields = job.model_dump(exclude={"result"})
    fields["status"] = f"JOB_STATUS_{job.status.upper()}"
    if job.result is not None:
        outcome = _OUTCOMES.get(job.kind, "other")
        fields[outcome] = result = job.model_dump(mode="json", include={"result"})["result"]
        if outcome in ("search", "verify"):
            result["decision"] = f"DECISION_{result['decision'].upper()}"
    return pb.Job(**fields)


def refusal(error: GaitwayError) -> tuple[StatusCode, str, tuple[tuple[str, str], ...]]:
    """The status, its message and the trailing metadata."""
    http_status = faults.http_status(error.code)
    metadata = {"gaitway-code": error.code}
    if http_status in (429, 503):
        metadata["retry-after"] = str(error.context.get("retry_after", 2))
    status = _BY_CODE.get(error.code) or _BY_HTTP_STATUS.get(http_status, StatusCode.INTERNAL)
    return status, str(error), tuple(metadata.items())
