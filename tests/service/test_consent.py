"""Consent over time."""

import time

import pytest

from gaitway.access import retention
from gaitway.jobs.sweep import Sweep
from tests.service.steering import paused
from tests.service.support import bearer, day, eventually, files_holding, ok, refused, walk


def put(study, pseudonym, reference="form", expires_on=None, **more):
    body = {"consent": {"reference": reference, "expires_on": expires_on or day(30)}, **more}
    return study.request("PUT", f"/participants/{pseudonym}", json=body)


def live_through(server, travel, days):
    for _ in range(days):
        travel(1)
        retention.erase_lapsed(server.service)


@pytest.mark.parametrize("date", ["2020-01-01", "03/04/2099", "2099-1-2", "20990102", 4102444800, "2099-02-30"])
def test_past_and_ambiguous_dates_are_refused(study, date):
    assert refused(put(study, "a", expires_on=date)) == (422, "invalid_request")
    assert refused(study.request("PATCH", json={"ends_on": date})) == (422, "invalid_request")
    assert (
        refused(study.request("POST", "/keys", json={"holder": "A", "role": "steward", "expires_on": date}))[0] == 422
    )


def test_no_clip_is_taken_without_consent(server, study):
    study.add("a")
    assert refused(study.send("enrollments", walk(1), participant="b")) == (404, "unknown_participant")
    assert refused(study.send("searches", walk(1))) == (422, "consent_required")
    assert refused(study.send("searches", walk(1), consent="nobody's")) == (422, "consent_required")
    assert ok(study.get("/jobs"))["items"] == []


def test_an_expired_consent_is_left_out_of_everything_until_it_is_renewed(study, travel):
    ids = study.fill("brief", "long", scopes=["train"])
    study.add("brief", days=0, scopes=["train"])
    export = study.run("exports", kind="sequences")
    travel(0.999 - time.time() % 86400 / 86400)  # The last minutes of the day.
    earlier, theirs = study.search(walk(1), consent="form-2"), study.search(walk(1), consent="form-1")
    assert earlier["result"]["candidates"][0]["participant"] == "brief"

    travel(0.002)
    assert study.ranking(walk(1), consent="form-2") == ["long"]
    assert [it["participant"] for it in study.wait(earlier["id"])["result"]["candidates"]] == ["long"]
    assert [it["participant"] for it in ok(study.get("/enrollments"))["items"]] == ["long"]
    assert "brief" not in study.get("/jobs").text
    assert study.run("exports", kind="sequences")["result"]["participants"] == 1
    assert refused(study.get(f"/jobs/{export['id']}/file")) == (410, "result_expired")
    for response in (
        study.send("enrollments", walk(1, 1), participant="brief"),
        study.send("searches", walk(1), consent="form-1"),
        study.send("searches", enrollment=ids[0]),
        study.get(f"/jobs/{theirs['id']}"),
        study.send("verifications", walk(1), consent="form-2", participant="brief"),
        study.get(f"/enrollments/{ids[0]}/preview"),
    ):
        assert refused(response) == (409, "consent_expired")
    (person,) = ok(study.get("/participants", expires_before=day(10)))["items"]
    assert (person["status"], person["erase_on"]) == ("expired", day(30))
    assert study.get(f"/jobs/{study.run('exports', kind='participant', participants=['brief'])['id']}/file").is_success

    study.add("brief")
    assert study.ranking(walk(1)) == ["brief", "long"]


def test_a_training_export_holds_only_people_with_the_scope(study):
    study.fill("yes", "no")
    study.add("yes", scopes=["train"])
    export = study.run("exports", kind="sequences")
    assert (export["result"]["participants"], export["result"]["without_train_scope"]) == (1, 1)
    assert study.get(f"/jobs/{export['id']}/file").is_success
    study.add("yes", scopes=[])
    assert refused(study.get(f"/jobs/{export['id']}/file"))[0] == 410


def test_an_ended_study_does_nothing_until_it_is_extended(server, travel):
    study = server.study("short", days=1)
    study.fill("a")
    travel(2)
    for response in (study.send("searches", walk(1), consent="form-1"), put(study, "b"), study.get("/distances")):
        assert refused(response) == (409, "study_ended")
    assert ok(study.get("/enrollments"))["items"] == []
    assert not ok(study.request("PATCH", json={"ends_on": day(5)}))["ended"]
    assert study.ranking(walk(1)) == ["a"]


def test_thirty_days_after_the_end_the_data_is_erased(own, travel):
    study, ending = own.study(), own.study("ending", days=0)
    study.fill("lapsing-person", "renewing", "staying")
    ending.fill("ended-person")
    for pseudonym in ("lapsing-person", "renewing"):
        study.add(pseudonym, days=0)
    live_through(own, travel, 30)
    assert [ok(each.get())["participants"] for each in (study, ending)] == [3, 1]
    study.add("renewing")
    live_through(own, travel, 3)
    for each in (study, ending):
        receipt = each.wait(ok(each.get("/jobs", kind="erasure"))["items"][0]["id"])["result"]
        assert (receipt["reason"], receipt["participants"]) == ("expired", 1)
    assert files_holding(own.data, "lapsing-person", "ended-person") == []
    assert sorted(study.ranking(walk(2), consent="form-2")) == ["renewing", "staying"]


def test_a_jump_of_the_clock_erases_nothing(own, travel):
    study = own.study()
    study.fill("live", "lapsed")
    study.add("lapsed", days=0)
    live_through(own, travel, 29)
    travel(3650)
    for _ in range(3):
        Sweep(own.service).run()
    assert ok(study.get())["participants"] == 2
    assert "gaitway_overdue_erasures 2.0" in own.http.get("/metrics").text
    travel(-3650)
    assert study.ranking(walk(1)) == ["live"]


def test_a_second_host_with_a_wrong_clock_erases_nothing(own, travel):
    study = own.study()
    study.add("a", days=0)
    travel(2)
    for days in [365, -365] * 40:
        travel(days)
        retention.erase_lapsed(own.service)
    assert ok(study.get())["participants"] == 1


def test_a_service_that_seldom_runs_still_erases(own, travel):
    study = own.study()
    study.add("a", days=0)
    travel(100)
    live_through(own, travel, 7)
    assert ok(study.get())["participants"] == 1
    live_through(own, travel, 2)
    assert ok(study.get())["participants"] == 0


def test_only_an_explicit_new_consent_brings_someone_back(study):
    study.fill("Anna")
    study.withdraw("Anna")
    for response in (
        study.send("enrollments", walk(1), participant="Anna"),
        study.send("searches", walk(1), consent="form-1"),
        put(study, "Anna", "form-1"),
        put(study, "ANNA", "form-1"),
        put(study, "Anna", "form-new", after_erasure=False),
    ):
        assert refused(response) == (409, "participant_withdrawn")
    assert ok(put(study, "Anna", "form-new", after_erasure=True))["enrollments"] == 0
    assert not study.enroll("Anna", walk(1))["result"]["duplicate"]


def test_a_search_is_kept_for_a_day(own, travel):
    study = own.study()
    study.fill("a")
    job = study.search(walk(1, 1))["id"]
    paths = f"/jobs/{job}", f"/jobs/{job}/preview"
    travel(0.99)
    assert [study.get(path).status_code for path in paths] == [200, 200]
    travel(0.02)
    assert [refused(study.get(path)) for path in paths] == [(410, "result_expired")] * 2
    Sweep(own.service).run()
    assert not [path for path in own.data.glob("files/studies/*/probes/**/*") if path.is_file()]
    assert refused(study.get(paths[0])) == (410, "result_expired")


@pytest.mark.parametrize("route", ["enrollments", "searches"])
@pytest.mark.parametrize("change", ["unauthorized", "consent_expired"])
def test_access_and_consent_are_checked_again_while_a_job_runs(server, study, travel, route, change):
    study.add("a", days=0)
    key = study.key()
    fields = {"participant": "a"} if route == "enrollments" else {"consent": "form-1"}
    with paused(server.service.inference, "encode") as arrived:
        job = ok(study.send(route, walk(1), wait=0, key=key, **fields))
        arrived()
        if change == "unauthorized":
            ok(study.request("DELETE", f"/keys/{ok(server.http.get('/v1/me', headers=bearer(key)))['id']}"))
        else:
            travel(1)
    eventually(lambda: ok(study.get("/jobs", status="failed"))["items"])
    assert study.wait(job["id"])["error"]["code"] == change
    assert ok(study.get())["enrollments"] == 0
