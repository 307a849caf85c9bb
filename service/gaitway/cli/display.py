"""Printing the API's answers, for people or as JSON."""

import datetime
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

from gaitway.cli.output import print_json

if TYPE_CHECKING:
    from pydantic import BaseModel

    from gaitway.api.schemas import ClipResult, Decided, Receipt, SearchResult, VerifyResult

WIDEST_ALIGNED = 60
# Escape sequences and direction marks in somebody's text could otherwise redraw the terminal.
_CONTROLS = dict.fromkeys((*range(32), *range(127, 160), *range(8234, 8239), *range(8294, 8298)), " ")
VERDICTS = {"match": "MATCH", "no_match": "NO MATCH", "uncalibrated": "UNCALIBRATED: not an identification"}


def as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.4g}"
        case datetime.datetime():
            return value.astimezone(datetime.UTC).strftime("%Y-%m-%d %H:%M:%SZ") if value.tzinfo else f"{value:%F %TZ}"
        case list() | tuple():
            return ", ".join(map(as_text, value))
        case dict():
            return ", ".join(f"{as_text(name)}={text}" for name, item in value.items() if (text := as_text(item)))
        case _:
            return str(value).translate(_CONTROLS)


def say(text: str, err: bool = False) -> None:
    typer.echo("\n".join(map(as_text, text.split("\n"))), err=err)


def print_rows(rows: Iterable[Iterable[object]]) -> None:
    """Plain aligned columns: Rich takes half a minute over an audit trail that this prints in a second."""
    table = [[as_text(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), WIDEST_ALIGNED) for column in zip(*table, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def show_list(items: Iterable["BaseModel"], fields: Iterable[str], as_json: bool, empty: str) -> None:
    """`fields` are the columns for people; JSON has every field."""
    if as_json:
        print_json([item.model_dump(mode="json") for item in items])
        return
    rows = [[flat[field] for field in fields] for flat in map(_flat, items)]
    if rows:
        print_rows([[field.replace("_", " ").upper() for field in fields], *rows])
    else:
        say(empty, err=True)


def show(item: "BaseModel", as_json: bool, omit: Iterable[str] = ()) -> None:
    if as_json:
        print_json(item.model_dump(mode="json"))
    else:
        fields = _flat(item)
        print_rows((name.replace("_", " "), it) for name, it in fields.items() if name not in omit and as_text(it))


def _flat(item: "BaseModel") -> dict[str, Any]:
    fields = item.model_dump()
    consent, error = fields.pop("consent", {}), fields.get("error")
    if "error" in fields:
        fields |= {"error": error and error["code"], "what_to_do": error and error["detail"]}
    return {**fields, **consent}


def show_receipt(receipt: "Receipt", as_json: bool) -> None:
    if as_json:
        show(receipt, as_json)
        return
    say("Erased. Keep this receipt; the service's backups and your own files are not touched.")
    show(receipt, as_json, omit=("exports", "bundles"))
    if receipt.exports:
        say("\nThese exports hold a copy. Ask their holders to erase it:")
        print_rows((export.job, export.kind, export.holder, export.created_at) for export in receipt.exports)
    if receipt.bundles:
        say(f"\nThese models were trained on the erased data, which erasure cannot undo: {as_text(receipt.bundles)}")


def show_clip(result: "ClipResult") -> None:
    quality = result.quality
    facts = [f"{quality['frames_used']} frames"] if "frames_used" in quality else []
    if "view" in quality:
        facts += [f"{quality['gait_cycles']:.1f} strides", f"{quality['view']} view", f"{quality['height_px']} px tall"]
    source = f"model {result.bundle}" + (f", extractor {result.extractor}" if result.extractor else "")
    say(f"Clip: {', '.join(facts)} ({source})")
    for warning in dict.fromkeys([*result.warnings, *quality.get("warnings", ())]):
        say(f"Warning: {warning}")


def show_search(result: "SearchResult") -> None:
    """The verdict comes first, and names somebody only after a calibrated match."""
    _show_verdict(result, result.candidates[0].participant if result.candidates else "")
    if result.candidates:
        groups = list(result.candidates[0].parts) if len(result.candidates[0].parts) > 1 else []
        say("\nNearest first; somebody is always nearest, even to a stranger.")
        rows = [
            (rank, it.participant, *(f"{n:.4f}" for n in (it.distance, *map(it.parts.get, groups))), it.enrollment)
            for rank, it in enumerate(result.candidates, 1)
        ]
        print_rows([("RANK", "PARTICIPANT", "DISTANCE", *map(str.upper, groups), "ENROLMENT"), *rows])
    else:
        say("\nThere is no enrolment to compare with.")
    say("")
    show_clip(result)


def show_verification(result: "VerifyResult") -> None:
    _show_verdict(result, result.participant)
    say(f"\nDistance to {result.participant}: {result.distance:.4f} (enrolment {result.enrollment})")
    show_clip(result)


def _show_verdict(result: "Decided", nearest: str) -> None:
    verdict = VERDICTS[result.decision] + (f": {as_text(nearest)}" if result.decision == "match" else "")
    if result.confidence.threshold is not None:
        verdict += f" (threshold {result.confidence.threshold:.4f})"
    typer.secho(verdict, bold=True, fg="yellow" if result.decision == "uncalibrated" else None)
    say(result.confidence.explanation)
