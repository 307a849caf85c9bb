"""`gaitway job`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gaitway.cli.display import say, show, show_list, show_search, show_verification
from gaitway.cli.output import JsonFlag, print_json
from gaitway.cli.remote import Replace, StudyName, finish, open_study, require_new

app = typer.Typer(help="Follow and cancel jobs, and fetch their files.", no_args_is_help=True)

Id = Annotated[str, Argument(metavar="ID", help="From `gaitway job list`.")]


@app.command("list")
def list_jobs(
    kind: str | None = None,
    status: Literal["queued", "running", "succeeded", "failed"] | None = None,
    limit: Annotated[int, Option(min=0, help="0 lists all.")] = 50,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the newest jobs."""
    jobs = islice(open_study(study_name).jobs(kind=kind, status=status), limit or None)
    show_list(jobs, ("id", "kind", "status", "created_at", "error"), as_json, "No job.")


@app.command("show")
def show_job(job: Id, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Show a job's state."""
    show(open_study(study_name).job(job), as_json, omit=("result",))


@app.command()
def wait(job: Id, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Wait for a job, and print its result."""
    from gaitway.api.schemas import SearchResult, VerifyResult
    from gaitway.client.study import AnyResult

    result = finish(open_study(study_name).pending(job, AnyResult))
    if as_json or "decision" not in result.root:
        show(result, as_json)
    elif "candidates" in result.root:
        show_search(SearchResult.model_validate(result.root))
    else:
        show_verification(VerifyResult.model_validate(result.root))


@app.command()
def cancel(job: Id, study_name: StudyName = None, as_json: JsonFlag = False) -> None:
    """Cancel a job that has not ended."""
    show(open_study(study_name).cancel(job), as_json, omit=("result",))


@app.command()
def download(
    job: Id,
    out: Annotated[Path, Option(dir_okay=False)],
    replace: Replace = False,
    study_name: StudyName = None,
    as_json: JsonFlag = False,
) -> None:
    """Save a job's report or export."""
    require_new(out, replace)
    open_study(study_name).download_job(job, out)
    if as_json:
        print_json({"path": out})
    else:
        say(f"Saved {out}.")
