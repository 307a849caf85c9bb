"""The Python client against a running service."""

import io

import numpy as np
import pytest

from gaitway import Client
from gaitway.client import AccessError, ClipError, ConflictError, ConsentError, NotFoundError, RequestError
from gaitway_models.sequence import Sequence
from tests.client.conftest import LAST_DAY
from tests.service.support import serving, walk


def add(study, *pseudonyms, **options):
    return [study.add_participant(it, consent="form", expires_on=LAST_DAY, **options) for it in pseudonyms]


def test_every_form_of_a_clip_gives_the_same_ranking(study, tmp_path):
    for person, participant in enumerate(add(study, "007", "Zoë B")):
        study.enroll(participant.pseudonym, walk(person, 0), visit="first", tags="indoor")
    (path := tmp_path / "walk.npz").write_bytes(walk(1, 0))
    sequence = Sequence.load(path)
    forms = [path, str(path), walk(1, 0), io.BytesIO(walk(1, 0)), sequence, np.load(path), vars(sequence)]
    rankings = [study.search(form, consent="form", tags=["indoor"]).candidates for form in forms]
    assert [candidate.participant for candidate in rankings[0]] == ["Zoë B", "007"]
    assert all(ranking == rankings[0] for ranking in rankings)
    assert study.verify("007", path, consent="form").distance == pytest.approx(rankings[0][1].distance)
    with pytest.raises(ClipError, match="keypoints"):
        study.search(sequence.silhouettes, consent="form")


def test_lists_go_through_every_page(study, monkeypatch):
    monkeypatch.setattr("gaitway.client.connection.MAX_PAGE", 2)
    add(study, *"abcde")
    assert sorted(participant.pseudonym for participant in study.participants()) == list("abcde")
    oldest_first = [entry.seq for entry in study.audit()]
    assert oldest_first == sorted(set(oldest_first))
    assert len(oldest_first) > 5


def test_adding_never_changes_a_consent_and_updating_keeps_the_rest(study):
    assert add(study, "p", scopes=["train"]) == add(study, "p", scopes=["train"])
    with pytest.raises(ConflictError, match="another consent"):
        add(study, "p")
    consent = study.update_consent("p", expires_on="2098-01-01").consent
    assert (consent.reference, str(consent.expires_on), consent.scopes) == ("form", "2098-01-01", ["train"])


def test_only_an_explicit_new_consent_brings_someone_back(study):
    add(study, "p")
    study.enroll("p", walk(0, 0))
    assert study.withdraw("p").enrollments == 1
    with pytest.raises(ConsentError, match="participant_withdrawn"):
        study.add_participant("p", consent="new form", expires_on=LAST_DAY)
    assert study.add_participant("p", consent="new form", expires_on=LAST_DAY, after_erasure=True).enrollments == 0


def test_a_key_of_ones_own_makes_a_job_start_once(study):
    add(study, "p")
    first, again = (study.submit_enroll("p", walk(0, 0), idempotency_key="row 1") for _ in range(2))
    assert first.id == again.id
    assert study.wait(first.id)["enrollment"] == again.wait().enrollment
    with pytest.raises(ConflictError):
        study.enroll("p", walk(0, 1), idempotency_key="row 1")


def test_refusals_come_as_their_families(server, client, study):
    key = study.create_key("somebody", role="researcher", expires_on=LAST_DAY)
    with Client(server.url, key.key) as researcher:
        own = researcher.study()
        assert own.name == study.name
        with pytest.raises(AccessError, match="forbidden"):
            add(own, "p")
        with pytest.raises(ConsentError):
            own.search(walk(0, 0), consent="no such form")
        study.revoke_key(key.id)
        with pytest.raises(AccessError, match="unauthorized"):
            own.info()
    with pytest.raises(NotFoundError):
        client.study("missing").info()
    with pytest.raises(RequestError, match="YYYY-MM-DD"):
        study.update(ends_on="01/02/2099")


def test_a_refusal_in_the_middle_of_an_upload_and_a_slow_erasure(tmp_path):
    with (
        serving(tmp_path, max_upload_mb=1, erasure_wait_seconds=0) as server,
        Client(server.url, server.key, patience=0) as client,
    ):
        study = client.study(server.study("pilot").name)
        add(study, "p")
        with pytest.raises(ClipError, match="clip_too_large"):
            study.enroll("p", bytes(30 * 2**20))
        assert study.withdraw("p").participants == 1
        assert study.delete().scope == "study"
