"""`gaitway enroll`: one clip, a tree and a roster."""

from pathlib import Path

import pytest

from gaitway.client import StudyClient, UnavailableError
from tests.client.conftest import LAST_DAY
from tests.service.support import walk

NEWCOMERS = f"--consent form --expires-on {LAST_DAY}"
ROSTER = f"""Participant;Consent;Expires on;Clip;Visit;Tags
007;F-1;{LAST_DAY};a.npz;first;indoor, coat
007;;;b.npz;second;
012;F-2;{LAST_DAY};c.npz;first;
"""


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def counts(report):
    return report["enrolled"], report["already_enrolled"], report["refused"]


def codes(report):
    return [outcome["code"] for outcome in report["outcomes"]]


@pytest.fixture
def roster(cli):
    write({"lab/r.csv": ROSTER, "lab/a.npz": walk(0, 0), "lab/b.npz": walk(0, 1), "lab/c.npz": walk(1, 0)})
    return "enroll lab/r.csv"


def test_one_clip(cli, study):
    write({"a.npz": walk(0, 0)})
    assert "--participant" in cli("enroll a.npz", status=1)
    assert "unknown_participant" in cli("enroll a.npz --participant 007", status=1)
    assert "is enrolled" in cli(f"enroll a.npz --participant 007 --visit v --tag x --tag y {NEWCOMERS}")
    assert cli("enroll a.npz --participant 007 --visit v --tag x --tag y --json")["duplicate"]
    assert [(it.participant, it.visit, it.tags) for it in study.enrollments()] == [("007", "v", ["x", "y"])]


def test_a_roster_is_enrolled_with_its_zeros_and_labels(cli, study, roster):
    assert "Nothing was sent" in cli(f"{roster} --dry-run")
    assert not list(study.participants())
    assert "3 enrolled, 0 enrolled before, 0 refused; 2 participants added" in cli(roster)
    assert sorted((it.participant, it.visit, it.tags) for it in study.enrollments()) == [
        ("007", "first", ["coat", "indoor"]),
        ("007", "second", []),
        ("012", "first", []),
    ]


def test_a_tree_ends_with_what_to_do_about_each_refused_clip(cli, study):
    write({"t/007/v/a.npz": walk(0, 0), "t/007/v/cut.npz": walk(0, 1)[:200], "t/012/v/a.npz": walk(1, 0)})
    assert cli("enroll t", status=1).count("--consent and --expires-on") == 3
    *_, heading, row = cli(f"enroll t {NEWCOMERS}", status=1).splitlines()
    assert heading.split()[-3:] == ["WHAT", "TO", "DO"]
    assert row.split()[:2] == ["007/v/cut.npz", "007"]
    write({"t/007/v/cut.npz": walk(0, 1)})
    assert counts(cli("enroll t --json")) == (1, 2, 0)


def test_a_run_that_is_cut_off_goes_on_without_sending_anything_twice(cli, study, roster, monkeypatch):
    enroll = StudyClient.enroll

    def until_the_last(self, participant, **options):
        if participant == "012":
            raise UnavailableError("unreachable", "The network is down.")
        return enroll(self, participant, **options)

    with monkeypatch.context() as patch:
        patch.setattr(StudyClient, "enroll", until_the_last)
        assert "Run the same command again" in cli(f"{roster} --jobs 1", status=1)
    assert counts(cli(f"{roster} --json")) == (1, 2, 0)
    assert len(list(study.jobs(kind="enrollment"))) == 3


def test_the_journal_is_only_a_hint(cli, study, roster):
    erased = cli(f"{roster} --json")["outcomes"][0]["enrollment"]
    study.delete_enrollment(erased)
    assert counts(cli(f"{roster} --json")) == (1, 2, 0)
    (journal,) = Path(".cache/enrolled").iterdir()
    assert "a.npz" not in journal.read_text()
    journal.unlink()
    assert counts(cli(f"{roster} --json")) == (0, 3, 0)
    write({"lab/r.csv": ROSTER.replace("second", "third").replace("c.npz", "gone.npz")})
    assert codes(cli(f"{roster} --json", status=1)) == [None, "labels_differ", "unreadable_file"]


def test_a_roster_brings_nobody_back_even_without_its_zeros(cli, study, roster):
    cli(roster)
    study.withdraw("012")
    assert codes(cli(f"{roster} --json", status=1)) == [None, None, "participant_withdrawn"]
    write({"lab/r.csv": ROSTER.replace("012", "12")})
    assert "leading zeros" in cli(roster, status=1)
    assert [participant.pseudonym for participant in study.participants()] == ["007"]


def test_a_stored_consent_changes_only_when_that_is_asked_for(cli, study, roster):
    study.add_participant("012", consent="F-2", expires_on="2098-01-01", scopes=["train"])
    assert codes(cli(f"{roster} --json", status=1)) == [None, None, "consent_differs"]
    assert f"from 2098-01-01 to {LAST_DAY}" in cli(f"{roster} --update-consent")
    consent = study.participant("012").consent
    assert (str(consent.expires_on), consent.scopes) == (LAST_DAY, ["train"])


def test_a_researcher_enrols_only_those_whom_a_steward_has_added(cli, study, roster, monkeypatch):
    study.add_participant("007", consent="F-1", expires_on=LAST_DAY)
    monkeypatch.setenv("GAITWAY_KEY", study.create_key("student", role="researcher", expires_on=LAST_DAY).key)
    report = cli(f"{roster} --json", status=1)
    assert codes(report) == [None, None, "unknown_participant"]
    assert "steward" in report["notes"][0]
