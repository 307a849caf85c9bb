"""`gaitway enroll`."""

from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gaitway.cli.display import print_rows, say, show, show_clip
from gaitway.cli.output import JsonFlag, print_json, progress_bar
from gaitway.cli.remote import DAY, End, Scopes, Start, StudyName, Target, finish, open_study, uploading
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway.client import StudyClient
    from gaitway.roster import Outcome, Plan, Report, StatedConsent

app = typer.Typer()

ROSTER_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
NEWCOMERS = "For people who are not in the study yet"


@app.command()
def enroll(
    source: Annotated[
        Path, Argument(exists=True, help="A clip, a folder of PARTICIPANT/VISIT/clips, or a roster (.csv).")
    ],
    participant: Annotated[str | None, Option(help="Whose clip or folder this is.")] = None,
    visit: Annotated[str | None, Option(help="The recording occasion.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", help="A label to search by. Repeatable.")] = None,
    target: Target = None,
    start: Start = None,
    end: End = None,
    consent: Annotated[str | None, Option(help="The consent's reference.", rich_help_panel=NEWCOMERS)] = None,
    expires_on: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar=DAY, help="Its last day.", rich_help_panel=NEWCOMERS)
    ] = None,
    scopes: Scopes = None,
    update_consent: Annotated[
        bool, Option("--update-consent", help="Let the roster change stored consents. Each change is listed.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what was read, and send nothing.")] = False,
    jobs: Annotated[int, Option(min=1, max=64, help="How many clips are sent at a time.")] = 4,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Enrol one clip or a whole study. Run it again to go on where it stopped. Exits with 1 if a clip was refused."""
    from gaitway.roster import StatedConsent, enroll_all

    plan = _read(source, participant, visit, tags or [], target, start, end)
    for note in plan.notes:
        say(note, err=True)
    if dry_run:
        _show_plan(plan, as_json)
        return
    study = open_study(study_name)
    for_newcomers = StatedConsent(consent, expires_on.date() if expires_on else None, tuple(scopes) if scopes else None)
    if plan.walks and plan.walks[0].clip == source:
        _enroll_one(study, plan, for_newcomers, as_json)
        return
    with progress_bar() as bar:
        task = bar.add_task("Starting")
        report = enroll_all(
            study,
            replace(plan, notes=[]),
            for_newcomers=for_newcomers,
            update_consent=update_consent,
            jobs=jobs,
            progress=lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total),
        )
    if as_json:
        counts = {status: report.counts[status] for status in ("enrolled", "already_enrolled", "refused")}
        print_json(counts | asdict(report))
    else:
        _show_report(report, source if source.is_dir() else source.parent)
    if report.stopped:
        say(f"Stopped early. {report.stopped}\nRun the same command again to go on.", err=True)
    if report.stopped or report.refused:
        raise typer.Exit(1)


def _read(
    source: Path,
    participant: str | None,
    visit: str | None,
    tags: list[str],
    target: str | None,
    start: float | None,
    end: float | None,
) -> "Plan":
    from gaitway.roster import Plan, StatedConsent, Walk, read_roster, read_tree
    from gaitway.roster.plan import enroll_request

    suffix = source.suffix.lower()
    for_one_clip = any(option is not None for option in (target, start, end))
    if source.is_dir():
        if for_one_clip:
            raise GaitwayError("invalid_request", "--target, --start and --end are for one clip. Use a roster.")
        return read_tree(source, participant=participant, visit=visit, tags=tags)
    if suffix in WORKBOOK_SUFFIXES:
        raise GaitwayError("bad_roster", f'{source.name} is a workbook. Save the roster\'s sheet as "CSV UTF-8".')
    if suffix in ROSTER_SUFFIXES:
        if for_one_clip or participant or visit or tags:
            raise GaitwayError(
                "invalid_request", "A roster gives participant, visit, tags, target and interval itself."
            )
        return read_roster(source)
    if participant is None:
        raise GaitwayError("invalid_request", "Say whose walk this is with --participant. A roster must end in .csv.")
    try:
        request = enroll_request(participant=participant, visit=visit, tags=tags, target=target, start=start, end=end)
    except GaitwayError as error:
        raise GaitwayError("invalid_request", error.detail) from None
    return Plan({request.participant: StatedConsent()}, [Walk(source, request)])


def _enroll_one(study: "StudyClient", plan: "Plan", for_newcomers: "StatedConsent", as_json: bool) -> None:
    from gaitway.roster import enroll_all

    if for_newcomers.stated:
        report = enroll_all(study, replace(plan, walks=[]), for_newcomers=for_newcomers)
        for refusal in report.refused:
            raise GaitwayError(refusal.code or "", refusal.detail or "")
        if report.stopped:
            raise GaitwayError("stopped", report.stopped)
        if not report.participants_added:
            say("The participant is in the study already, and their stored consent stays as it is.", err=True)
    walk = plan.walks[0]
    with uploading(walk.clip) as stream:
        assert stream
        pending = study.submit_enroll(clip=stream, **walk.request.model_dump())
    result = finish(pending)
    if as_json:
        show(result, as_json)
        return
    done = "was enrolled already" if result.duplicate else "is enrolled"
    say(f"This walk of {result.participant} {done} in {study.name}, as {result.enrollment}.")
    show_clip(result)


def _show_plan(plan: "Plan", as_json: bool) -> None:
    people = [{"participant": name, **asdict(consent)} for name, consent in plan.people.items()]
    walks = [{**walk.request.model_dump(), "clip": walk.clip, "found": walk.clip.is_file()} for walk in plan.walks]
    if as_json:
        print_json({"participants": people, "clips": walks})
        return
    for rows in filter(None, (people, walks)):
        columns = sorted(
            (name for name in rows[0] if any(row[name] not in (None, []) for row in rows)),
            key=lambda name: name != "participant",
        )
        print_rows([map(str.upper, columns), *(map(row.get, columns) for row in rows)])
        say("")
    say(f"{len(walks):,} clips of {len(people):,} participants. Nothing was sent.")


def _show_report(report: "Report", folder: Path) -> None:
    def clip(outcome: "Outcome") -> str:
        path = Path(outcome.clip or "(consent only)")
        name = path.relative_to(folder) if path.is_relative_to(folder) else path
        return f"line {outcome.line}: {name}" if outcome.line else str(name)

    for note in report.notes:
        say(note)
    for pseudonym, changes in report.consents_changed.items():
        say(f"Changed the consent of {pseudonym}: {changes}.")
    warned = [outcome for outcome in report.outcomes if outcome.warnings]
    if warned:
        say(f"{len(warned):,} enrolled clips could be better; --json or `gaitway enrollment show` says how.")
    counts = report.counts
    say(
        f"{counts['enrolled']:,} enrolled, {counts['already_enrolled']:,} enrolled before, {counts['refused']:,} "
        f"refused; {len(report.participants_added):,} participants added."
    )
    if report.refused:
        say("")
        rows = [(clip(it), it.participant, it.code, _advice(it)) for it in report.refused]
        print_rows([("REFUSED", "PARTICIPANT", "CODE", "WHAT TO DO"), *rows])


def _advice(outcome: "Outcome") -> str:
    targets = [person["target"] for person in outcome.context.get("people", ())]
    missing = [target for target in targets if target not in (outcome.detail or "")]
    return f"{outcome.detail} Targets: {' or '.join(missing)}" if missing else outcome.detail or ""
