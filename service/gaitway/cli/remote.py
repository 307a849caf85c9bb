"""What the commands that call a service share: the connection, common options, and waiting with a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal, TypeVar

import typer
from typer import Option

from gaitway.cli import display
from gaitway.cli.output import progress_bar, stderr
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from gaitway.api.schemas import Job
    from gaitway.client import Client, Pending, StudyClient
    from gaitway.client.access import KeysAndAudit

Result = TypeVar("Result", bound="BaseModel")
Scope = Literal["train", "retain_video"]

StudyName = Annotated[
    str | None,
    Option("--study", "-s", envvar="GAITWAY_STUDY", help="By default the key's study, or the only one."),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
NoWait = Annotated[bool, Option("--no-wait", help="Print the job and return at once.")]
Target = Annotated[str | None, Option(metavar="S:X1,Y1,X2,Y2", help="A box around the person meant, at second S.")]
Start = Annotated[float | None, Option(help="Use the clip from this second.")]
End = Annotated[float | None, Option(help="Use the clip up to this second.")]
Participants = Annotated[list[str] | None, Option("--participant", help="Only this person's enrolments. Repeatable.")]
Tags = Annotated[list[str] | None, Option("--tag", help="Only enrolments that have this tag. Repeatable.")]
Visits = Annotated[list[str] | None, Option("--visit", help="Only enrolments of this visit. Repeatable.")]
Report = Annotated[Path | None, Option(dir_okay=False, help="Save the HTML report here.")]
Scopes = Annotated[list[Scope] | None, Option("--scope", help="What else the person allows. Repeatable.")]
DifferentPeople = Annotated[
    bool, Option("--different-people", help="Participants named like the model's training subjects are other people.")
]
Replace = Annotated[bool, Option("--replace", help="Write over an existing file.")]
DAY = "YYYY-MM-DD"


def connect() -> "Client":
    from gaitway.client import Client

    return Client()


def open_study(name: str | None) -> "StudyClient":
    return connect().study(name)


def study_or_service(name: str | None, whole_service: bool) -> "KeysAndAudit":
    return connect() if whole_service else open_study(name)


def confirm(question: str, yes: bool) -> None:
    if not yes:
        typer.confirm(f"{question} This cannot be undone.", abort=True, err=True)


def require_new(out: Path, replace: bool) -> None:
    if out.exists() and not replace:
        raise GaitwayError("output_exists", f"{out} exists. Choose another path, or pass --replace.")


@contextmanager
def uploading(clip: Path | None) -> Iterator[IO[bytes] | None]:
    """The open file, with a bar that follows its reading."""
    if clip is None:
        yield None
        return
    with progress_bar() as bar, clip.open("rb") as stream:
        yield bar.wrap_file(stream, clip.stat().st_size, description="Uploading") if stream.seekable() else stream


def finish(pending: "Pending[Result]") -> Result:
    """Wait with a progress bar. Ctrl-C leaves the job running."""
    with progress_bar() as bar:
        task = bar.add_task("Queued", total=100)

        def show(job: "Job") -> None:
            bar.update(task, description=job.status.capitalize(), completed=round(job.progress * 100))

        progress: Callable[[Job], None] | None = None if bar.disable else show
        try:
            return pending.wait(progress=progress)
        except KeyboardInterrupt:
            stderr.print(f"The job goes on. Use `gaitway job wait {pending.id}` or `gaitway job cancel {pending.id}`.")
            raise
        except GaitwayError as error:
            error.detail += targets(error.context)
            raise


def conclude(pending: "Pending[Result]", show_table: Callable[[Result], None], no_wait: bool, as_json: bool) -> None:
    """Print the job at once, or its result when that comes."""
    if no_wait:
        display.show(pending.job, as_json)
    elif as_json:
        display.show(finish(pending), as_json)
    else:
        show_table(finish(pending))


def targets(context: dict[str, list[dict[str, str]]]) -> str:
    """The choices after `several_people`, ready to copy."""
    return "".join(f"\n  --target {person['target']}" for person in context.get("people", ()))
