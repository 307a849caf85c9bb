"""Each client command, for people and as JSON."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np

from tests.client.conftest import LAST_DAY
from tests.service.support import walk


def fill(study, people, visits=1):
    for person in range(people):
        study.add_participant(f"p{person}", consent="form", expires_on=LAST_DAY, scopes=["train"] * (person > 0))
        for visit in range(visits):
            study.enroll(f"p{person}", walk(person, visit), visit=f"v{visit}")
    Path("probe.npz").write_bytes(walk(1, 0))


def test_a_study_from_creation_to_erasure(cli, monkeypatch):
    create = f"study create own --purpose 'Why [bold]\x1b[2J' --approval A-1 --ends-on {LAST_DAY}"
    assert "--accept-terms" in cli(create, status=1)
    assert "with no spaces" in cli(create.replace("own", "'My pilot'") + " --accept-terms", status=1)
    assert "Why [bold] [2J" in cli(f"{create} --accept-terms")
    assert cli("study update own --approval A-2 --json")["approval"] == "A-2"
    assert "own" in cli("study list")
    assert "gaitway study models" in cli("study update own --model misspelt", status=1)
    assert cli("study show own --json")["model"] == cli("study models --json")[0]["id"]
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "cannot be undone" in cli("study delete own", status=1)
    assert cli("study delete own --yes --json")["scope"] == "study"
    assert "not_found" in cli("study show own", status=1)


def test_keys(cli, study, monkeypatch):
    admin = cli(f"key create deputy --role admin --expires-on {LAST_DAY} --json")
    assert "deputy" in cli("key list --admin")
    assert cli(f"key revoke {admin['id']} --admin --json")["revoked"]
    monkeypatch.setenv("GAITWAY_KEY", cli(f"key create student --expires-on {LAST_DAY}").split()[0])
    monkeypatch.delenv("GAITWAY_STUDY")
    assert cli("key show --json")["role"] == "researcher"
    assert cli("study show --json")["name"] == study.name
    assert "forbidden" in cli("key list", status=1)
    monkeypatch.setenv("GAITWAY_KEY", "gw_cut_short")
    assert "whole key: in GAITWAY_KEY" in cli("study list", status=1)
    monkeypatch.delenv("GAITWAY_KEY")
    assert "Set GAITWAY_KEY" in cli("study list", status=1)


def test_consent_and_withdrawal(cli):
    assert "007" in cli("participant add 007 --consent F-1 --expires-on 2098-01-01 --scope train")
    assert cli("participant update 007 --add-scope retain_video --remove-scope train --json")["consent"] == {
        "reference": "F-1",
        "expires_on": "2098-01-01",
        "scopes": ["retain_video"],
    }
    assert "F-1" in cli("participant list --expires-before 2098-06-01")
    assert cli("participant list --expires-before 2097-06-01 --json") == []
    assert "Check the pseudonym" in cli("participant withdraw 7 --yes", status=1)
    assert "Erased" in cli("participant withdraw 007 --yes")
    assert "--after-erasure" in cli("participant add 007 --consent F-1 --expires-on 2098-01-01", status=1)
    assert "participant_withdrawn" in cli("participant show 007", status=1)


def test_searches_and_their_jobs(cli, study):
    fill(study, 3)
    assert "--consent" in cli("search probe.npz", status=1)
    printed = cli("search probe.npz --consent form")
    assert printed.startswith("UNCALIBRATED")
    assert "\n1     p1" in printed
    first, second = cli("search probe.npz --consent form --top-k 2 --json")["candidates"]
    assert (
        cli(f"search --enrollment {first['enrollment']} --json")["candidates"][0]["enrollment"] == second["enrollment"]
    )
    assert "Distance to p2" in cli("verify probe.npz --consent form --participant p2")
    job = cli("search probe.npz --consent form --no-wait --json")["id"]
    assert cli(f"job wait {job}") == printed
    assert cli(f"job cancel {job} --json")["status"] == "succeeded"
    assert cli("job list --limit 1 --json") == [cli(f"job show {job} --json")]
    assert cli("job list --kind enrollment").count("succeeded") == 3
    Path("notes.mp4").write_text("not a video")
    job = cli("search notes.mp4 --consent form --no-wait --json")["id"]
    assert "unreadable_clip" in cli(f"job wait {job}", status=1)
    assert cli("job list --status failed").split()[-1] == "unreadable_clip"
    assert "what to do" in cli(f"job show {job}")


def test_enrolments(cli, study):
    fill(study, 2)
    (enrollment,) = cli("enrollment list --participant p1 --json")
    assert "v0" in cli(f"enrollment show {enrollment['id']}")
    assert "█" in cli(f"enrollment preview {enrollment['id']}")
    assert cli(f"enrollment delete {enrollment['id']} --yes --json")["enrollments"] == 1
    assert "p1" not in cli("enrollment list")


def test_evaluation_calibration_and_exports(cli, study):
    assert "at least two" in cli("study distances")
    fill(study, 10, visits=2)
    assert "Enrol 10 more" in cli("calibrate", status=1)
    assert "Calibrated." in cli("calibrate --false-match-rate 0.1 --report calibration.html")
    assert cli("search probe.npz --consent form").startswith("MATCH: p1")
    assert "The threshold is" in cli("study distances")
    assert cli("study evaluate --gallery-visit v0 --report report.html --json")["people"] == 10
    assert "95% interval" in cli("study evaluate --different-people")
    assert "<html" in Path("report.html").read_text("utf-8")

    assert "lacks the train scope" in cli("export sequences --out set.zip")
    assert sum(name.endswith(".npz") for name in zipfile.ZipFile("set.zip").namelist()) == 18
    assert "--replace" in cli("export sequences --out set.zip", status=1)
    assert cli("export descriptors --out d.npz --visit v1 --json")["enrollments"] == 10
    cli(f"job download {cli('job list --kind export --json')[0]['id']} --out again.npz")
    assert Path("again.npz").read_bytes() == Path("d.npz").read_bytes()
    assert np.load("d.npz").files
    assert cli("export participant --participant p3 --out p3.zip --json")["participants"] == 1
    assert "of 1 person," in cli("export participant --participant p3 --out p3.zip --replace")
    assert "These exports hold a copy" in cli("participant withdraw p3 --yes")


def test_the_audit_trail(cli, study):
    fill(study, 1)
    head = cli("audit head").strip()
    assert "intact" in cli(f"audit verify --head {head}")
    cut = cli(f"audit verify --head 999999:{head.partition(':')[2]}", status=1)
    assert "BROKEN" in cut
    assert "Restoring a backup" in cut
    assert cli("audit verify --all --json")["ok"]
    assert all("p0" in entry["participants"] for entry in cli("audit list --participant p0 --json"))
    assert len(cli("audit list --limit 2").splitlines()) == 3
    cli("audit export --out trail.csv")
    assert len(list(csv.reader(Path("trail.csv").read_text("utf-8-sig").splitlines()))) > 4
