"""A roster: a CSV with one row for each clip, or for each consent."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import cast, get_args

from pydantic import TypeAdapter, ValidationError

from gaitway.api.schemas import Line, Scope
from gaitway.roster.plan import CODE, Plan, StatedConsent, Walk, enroll_request, likeness
from gaitway_models.errors import GaitwayError
from gaitway_models.spreadsheet import Row, read_table

COLUMNS = {
    "participant": ("pseudonym", "participant id", "subject", "subject id"),
    "consent": ("consent reference", "consent ref", "consent form", "consent id", "reference"),
    "expires_on": (
        "expires", "expiry", "expiry date", "expiration", "expiration date", "valid until", "consent expires",
        "consent expires on", "consent expiry", "consent expiry date",
    ),
    "scopes": ("scope", "consent scopes", "consent scope"),
    "clip": ("video", "file", "file name", "path", "clip path", "video file"),
    "visit": ("session",),
    "tags": ("tag",),
    "target": (),
    "start": ("start seconds", "start s"),
    "end": ("end seconds", "end s"),
    "interval": (),
}  # fmt: skip
SUBSTANCE = ("clip", "consent", "expires_on", "scopes")
FAULTS_SHOWN = 20
KEEP_AS_TEXT = "Format that column as text, type the pseudonyms again and save."

_REFERENCE = TypeAdapter[str](Line)
_MANGLED_NUMBER = re.compile(r"\d+[.,]0+|\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_INTERVAL = re.compile(r"([\d.,]*) ?(?:-|\u2013|to) ?([\d.,]*)")


def read_roster(path: Path | str) -> Plan:
    """Clips are found from the roster's own folder. Every faulty line is named at once, and nothing is sent."""
    path = Path(path)
    table = read_table(path, COLUMNS, required=("participant",), code=CODE)
    if not set(SUBSTANCE) & set(table.columns):
        others = ", ".join(table.ignored) or "none"
        raise GaitwayError(CODE, f"The roster needs a column named clip or consent. Its other columns: {others}.")
    reader = _Reader(path.parent, has_scopes="scopes" in table.columns)
    faults: list[GaitwayError] = []
    for row in table.rows:
        try:
            reader.add(row)
        except GaitwayError as error:
            faults.append(error if "line" in error.context else row.error(error.detail))
    if faults:
        lines = [fault.detail for fault in faults[:FAULTS_SHOWN]]
        if more := faults[FAULTS_SHOWN:]:
            lines.append(f"And {len(more)} more lines.")
        context = {"lines": [fault.context["line"] for fault in faults]}
        raise GaitwayError(CODE, "\n".join([f"Nothing was enrolled. Correct {path.name}:", *lines]), context)
    if not reader.plan.people:
        raise GaitwayError(CODE, "The roster has a header, but no row with a clip or a consent.")
    if idle := reader.idle_lines:
        lines = [*map(str, idle[:FAULTS_SHOWN]), *(["and more"] if idle[FAULTS_SHOWN:] else [])]
        reader.plan.notes.append(f"Lines with neither a clip nor a consent were left out: {', '.join(lines)}.")
    if table.ignored:
        reader.plan.notes.append(f"Columns that are neither read nor sent: {', '.join(table.ignored)}.")
    return reader.plan


class _Reader:
    """Holds each row against the earlier ones."""

    def __init__(self, folder: Path, has_scopes: bool) -> None:
        self.plan = Plan()
        self.idle_lines: list[int] = []
        self._folder = folder
        self._has_scopes = has_scopes
        self._spellings: dict[tuple[str, str], tuple[str, int]] = {}
        self._consent_lines: dict[tuple[str, str], int] = {}
        self._walks: dict[tuple[object, ...], Walk] = {}

    def add(self, row: Row) -> None:
        row = _tidied(row)
        if not any(row[column] for column in SUBSTANCE):
            self.idle_lines.append(row.line)  # A total, a note, or somebody who is still to be filmed.
            return
        if not row["participant"]:
            raise row.error("participant is empty. Fill it in on every row, also where cells were merged.")
        if _MANGLED_NUMBER.fullmatch(row["participant"]):
            raise row.error(
                f"participant is '{row['participant']}', as a spreadsheet rewrites a number. {KEEP_AS_TEXT}"
            )
        start, end = _interval(row)
        request = enroll_request(
            participant=row["participant"],
            visit=row["visit"] or None,
            tags=re.split("[;|]", row["tags"]),
            target=row["target"] or None,
            start=start,
            end=end,
        )
        self._require_one_spelling(row, "participant", request.participant)
        if request.visit:  # Two spellings would pass one occasion off as two, and flatter every error rate.
            self._require_one_spelling(row, "visit", request.visit)
        self._add_consent(row, request.participant)
        if row["clip"]:
            self._add_walk(row, Walk(self._clip(row), request, row.line))

    def _require_one_spelling(self, row: Row, column: str, name: str) -> None:
        first, line = self._spellings.setdefault((column, likeness(name)), (name, row.line))
        if first != name:
            raise row.error(f"{column} is '{name}', but line {line} has '{first}'. Spell them alike.")

    def _add_consent(self, row: Row, pseudonym: str) -> None:
        known = self.plan.people.get(pseudonym, StatedConsent()).stated
        for name, value in self._consent(row).stated.items():
            line = self._consent_lines.setdefault((pseudonym, name), row.line)
            if known.setdefault(name, value) != value:
                column = "consent" if name == "reference" else name
                raise row.error(
                    f"{column} is '{row[column]}', but line {line} gives {pseudonym} another. "
                    "A participant has one consent: repeat it exactly, or leave its cells empty."
                )
        self.plan.people[pseudonym] = StatedConsent(**known)

    def _consent(self, row: Row) -> StatedConsent:
        if not (row["consent"] or row["expires_on"] or row["scopes"]):
            return StatedConsent()
        try:
            reference = _REFERENCE.validate_python(row["consent"]) if row["consent"] else None
        except ValidationError:
            raise row.error("consent must be one line of at most 200 characters.") from None
        if reference and reference.casefold() in ("no", "n", "false", "none", "n/a", "-", "withdrawn", "pending"):
            raise row.error(f"consent is '{reference}'. Give the signed form's reference, or remove the row.")
        return StatedConsent(reference, row.date("expires_on"), _scopes(row) if self._has_scopes else None)

    def _clip(self, row: Row) -> Path:
        written = PureWindowsPath(row["clip"])  # Reads both kinds of slash.
        pseudonym = row["participant"]
        # With its zeros gone, 007 would be enrolled as a new person even after a withdrawal.
        names = [*written.parts[:-1], re.split(r"[\W_]", written.name)[0]]
        padded = [name for name in names if name.isdecimal() and name.lstrip("0") == pseudonym]
        if padded and pseudonym not in names:
            raise row.error(f"participant is '{pseudonym}', but its clip is filed under '{padded[0]}'. {KEEP_AS_TEXT}")
        if "\0" in row["clip"]:
            raise row.error("clip holds a control character.")
        path = written.as_posix()
        return Path.home() / path[2:] if path.startswith("~/") else self._folder / path

    def _add_walk(self, row: Row, walk: Walk) -> None:
        request = walk.request
        first = self._walks.setdefault((walk.clip, request.target, request.start, request.end), walk)
        if first is walk:
            self.plan.walks.append(walk)
        elif first.request != request:
            raise row.error(
                f"line {first.line} has the same clip with another participant, visit or tags. "
                "For several walks in one clip, give each its target or interval."
            )


def _tidied(row: Row) -> Row:
    """Without no-break or doubled spaces in its labels, or the apostrophe that keeps the zeros of '007."""
    labels = {column: " ".join(row[column].split()) for column in ("participant", "consent", "visit", "tags")}
    return replace(row, cells={**row.cells, **labels, "participant": labels["participant"].removeprefix("'")})


def _scopes(row: Row) -> tuple[Scope, ...]:
    text = re.sub(r"retain[ -]video", "retain_video", row["scopes"].casefold())
    scopes = set(re.split(r"[\s,;|+]+", text)) - {""}
    if text != "none" and scopes - set(get_args(Scope)):
        raise row.error(f"scopes is '{row['scopes']}'. It may hold train and retain_video, or be empty.")
    return cast("tuple[Scope, ...]", tuple(sorted(scopes - {"none"})))


def _interval(row: Row) -> tuple[float | None, float | None]:
    if row["interval"]:
        if row["start"] or row["end"]:
            raise row.error("give either interval, or start and end.")
        if not (ends := _INTERVAL.fullmatch(row["interval"])):
            raise row.error(
                f"interval is '{row['interval']}', not seconds such as 2.5-6. "
                "A spreadsheet may turn that into a date, so prefer the columns start and end."
            )
        row = replace(row, cells={"start": ends[1], "end": ends[2]})
    for column in ("start", "end"):
        if ":" in row[column]:
            raise row.error(f"{column} is '{row[column]}', which may be in hours or minutes. Write it in seconds.")
    return row.number("start"), row.number("end")
