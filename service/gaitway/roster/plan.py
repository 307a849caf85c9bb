"""What is to be enrolled, whichever way it was listed."""

import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gaitway.api.schemas import EnrollRequest, Scope
from gaitway_models.errors import GaitwayError

CODE = "bad_roster"


@dataclass(frozen=True, slots=True)
class Walk:
    clip: Path
    request: EnrollRequest
    line: int | None = None  # In the roster.


@dataclass(frozen=True, slots=True)
class StatedConsent:
    """None is "not stated", which never changes what the study has stored."""

    reference: str | None = None
    expires_on: date | None = None
    scopes: tuple[Scope, ...] | None = None

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


@dataclass
class Plan:
    people: dict[str, StatedConsent] = field(default_factory=dict)  # Everybody who is named, by pseudonym.
    walks: list[Walk] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What was left out.


def enroll_request(**fields: object) -> EnrollRequest:
    """Checked by the service's own rules, so that a typing error stops the run before anything is sent."""
    try:
        request = EnrollRequest.model_validate(fields)
    except ValidationError as error:
        raise GaitwayError(CODE, first_fault(error)) from None
    if request.end is not None and request.end <= (request.start or 0):
        raise GaitwayError(CODE, f"end is {request.end:g}, which is not after the start. Both are seconds.")
    if request.target:
        from gaitway_models.extraction.base import ExtractOptions, Target

        target = ExtractOptions(target=Target.parse(request.target), start=request.start, end=request.end).target
        request.target = str(target)
    return request


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = "it holds a control character" if fault["type"] == "string_pattern_mismatch" else fault["msg"]
    return f"{fault['loc'][0]} is {str(fault['input'])[:80]!r}: {message.removeprefix('Value error, ')}."


def likeness(pseudonym: str) -> str:
    """The same for pseudonyms that a spreadsheet or a slip of the finger makes of one another: 007 and 7, P1 and p1."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", pseudonym.casefold())
