"""`gaitway serve --demo`: fill a study with rendered walkers, as video through the public API, and search it."""

import shlex
import shutil
import sysconfig
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from platformdirs import user_cache_path

from gaitway.cli.display import say, show_search
from gaitway.cli.output import progress_bar
from gaitway.client import Client, ClipError, ConflictError, ConsentError, StudyClient
from gaitway_models.errors import GaitwayError
from gaitway_models.simulation import write_video

STUDY = "demo"
CONSENT = "demo-form"
FIRST_PERSON = 900_001  # Far from the people on whom the default model was trained.
# The fewest people who can be calibrated, and the rate that so few allow.
PEOPLE = {f"walker-{number + 1:02d}": FIRST_PERSON + number for number in range(10)}
FALSE_MATCH_RATE = 0.1
STRANGER = FIRST_PERSON + len(PEOPLE)
VIEWS = {"visit-1": 90, "visit-2": -80, "probe": 95}  # Degrees. Each is another walk.


def run_demo(url: str, admin_key: str) -> None:
    """A second run adds only what is missing, and never brings back someone who has withdrawn."""
    with Client(url, admin_key) as client:
        try:
            study = _open_study(client)
            if _enroll_missing(study) or not study.info().calibration:
                study.calibrate(false_match_rate=FALSE_MATCH_RATE)
            _search(study)
        except (GaitwayError, OSError) as error:
            say(f"The demo could not finish. {error}", err=True)
        say(f"\nThe API is at {client.url}. For the command line, in another shell:")
        if not shutil.which("gaitway"):  # `make demo` runs it from an environment that is not activated.
            say(f'  export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
        say(f"  export GAITWAY_URL={client.url} GAITWAY_KEY={shlex.quote(admin_key)}")
        say(f"The console: {client.url}/#key={admin_key}")
        say("That key lasts until tomorrow; each run of the demo prints a new one. Ctrl-C stops the service.")


def _open_study(client: Client) -> StudyClient:
    last_day = datetime.now(UTC).date() + timedelta(days=365)
    purpose = "A demonstration on simulated walkers"
    with suppress(ConflictError):
        client.create_study(STUDY, purpose=purpose, approval="none needed", ends_on=last_day, accept_terms=True)
    study = client.study(STUDY)
    if study.info().purpose != purpose:
        raise GaitwayError("already_exists", f"Another study is named '{STUDY}'. Choose a new folder with --data.")
    study.update(ends_on=last_day)
    known = {participant.pseudonym for participant in study.participants()}
    for pseudonym in PEOPLE:
        # One consent ends soon, so that the console has one to point out.
        expires_on = last_day - timedelta(days=345 if pseudonym == max(PEOPLE) else 0)
        if pseudonym in known:
            study.update_consent(pseudonym, expires_on=expires_on)
        else:
            with suppress(ConsentError):
                study.add_participant(pseudonym, consent=CONSENT, expires_on=expires_on, scopes=["train"])
    return study


def _enroll_missing(study: StudyClient) -> int:
    done = {(enrollment.participant, enrollment.visit) for enrollment in study.enrollments()}
    missing = [
        (participant.pseudonym, visit)
        for participant in study.participants()
        for visit in ("visit-1", "visit-2")
        if participant.pseudonym in PEOPLE and (participant.pseudonym, visit) not in done
    ]
    if not missing:
        return 0
    say(f"Enrolling {len(missing)} videos of simulated walkers in the study '{STUDY}' ...")
    with tempfile.TemporaryDirectory() as folder, progress_bar() as bar:
        clip = Path(folder) / "walk.mp4"
        # The service extracts the first clips while the later ones are drawn.
        jobs = [
            study.submit_enroll(pseudonym, _film(clip, PEOPLE[pseudonym], visit), visit=visit)
            for pseudonym, visit in bar.track(missing, description="Filming")
        ]
        for job in bar.track(jobs, description="Enrolling"):
            try:
                job.wait()
            except ClipError as error:
                say(f"A clip was refused. {error}", err=True)
    return len(missing)


def _search(study: StudyClient) -> None:
    present = sorted(PEOPLE.keys() & {participant.pseudonym for participant in study.participants()})
    if not present:
        raise GaitwayError("unknown_participant", "Every walker has withdrawn. Choose a new folder with --data.")
    folder = user_cache_path("gaitway") / "demo"
    folder.mkdir(parents=True, exist_ok=True)
    clip = _film(folder / f"{present[0]}.mp4", PEOPLE[present[0]], "probe")
    consent = study.participant(present[0]).consent.reference
    say(f"\nSearching with a new walk of {present[0]}:\n")
    show_search(study.search(clip, consent=consent, top_k=5))
    stranger = _film(folder / "stranger.mp4", STRANGER, "probe")
    say("\nNext, try somebody who is not enrolled, in the console or, after the exports below, with:")
    say(f"  {shlex.join(['gaitway', 'search', str(stranger), '--study', STUDY, '--consent', consent])}")


def _film(path: Path, person: int, occasion: str) -> Path:
    write_video(path, person, list(VIEWS).index(occasion), view=VIEWS[occasion], seconds=3.2, size=(512, 288), fps=12.5)
    return path
