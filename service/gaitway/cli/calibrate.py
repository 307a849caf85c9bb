"""`gaitway calibrate`."""

from typing import Annotated

import typer
from typer import Option

from gaitway.cli.display import print_rows, say, show
from gaitway.cli.output import JsonFlag
from gaitway.cli.remote import DifferentPeople, Participants, Report, StudyName, Tags, Visits, finish, open_study

app = typer.Typer()


@app.command()
def calibrate(
    false_match_rate: Annotated[float, Option(help="The share of searches for a stranger that may match.")] = 0.05,
    participants: Participants = None,
    tags: Tags = None,
    visits: Visits = None,
    different_people: DifferentPeople = False,
    report: Report = None,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Set the threshold by which searches answer match or no_match. For stewards."""
    study = open_study(study_name)
    result = finish(
        study.submit_calibrate(
            false_match_rate=false_match_rate,
            participants=participants,
            tags=tags,
            visits=visits,
            different_people=different_people,
        )
    )
    if as_json:
        show(result, as_json)
    elif result.missing:
        say("\n".join(["No threshold could be set from these enrolments:", *(f"- {it}" for it in result.missing)]))
    elif point := result.current:
        say(f"Calibrated. The rates were measured on held-out people, for a gallery of {point.people:,}.")
        rows = {
            "threshold": f"{point.threshold:.4f}",
            "strangers who get a match": f"{point.false_match_rate:.1%}",
            "enrolled people missed at another visit": f"{point.miss_rate:.1%}",
            "enrolled people taken for somebody else": f"{point.wrong_person_rate:.1%}",
        }
        print_rows(rows.items())
        for note in result.notes:
            say(f"Note: {note}")
    else:
        say("The gallery is too much larger than this selection for its threshold to hold. Select more people.")
    if report and result.report:
        say(f"The report is in {study.download(result.report, report)}.", err=True)
    if result.missing or not result.current:
        raise typer.Exit(1)
