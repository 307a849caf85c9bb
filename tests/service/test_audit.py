"""The audit trail."""

import csv
import io

import pytest
from sqlalchemy import text

from gaitway.access import chain
from tests.service.support import bearer, ok, serving, walk


def test_each_use_and_refusal_says_who_what_when_and_whom(study):
    (enrollment,) = study.fill("a")
    key = study.key(holder="Ada")
    job = study.search(walk(1, 1), key=key)
    for path in (f"/jobs/{job['id']}", f"/enrollments/{enrollment}/preview", "/enrollments", "/participants"):
        study.get(path, key)
    entries = [entry for entry in study.audit() if entry["holder"] == "Ada"]
    assert [(it["action"], it["outcome"], it["participants"]) for it in entries] == [
        ("search.create", "ok", []),
        ("search.run", "ok", ["a"]),
        ("job.show", "ok", ["a"]),
        ("enrollment.preview", "ok", ["a"]),
        ("enrollment.list", "ok", ["a"]),
        ("participant.list", "forbidden", []),
    ]
    assert all(it["study"] == study.name and it["at"] >= job["created_at"][:19] for it in entries)
    assert study.audit(participant="a", newest_first=True)[0]["action"] == "enrollment.list"


def test_a_steward_reads_only_their_study(server, study):
    server.study("another").add("b")
    assert {it["study"] for it in ok(study.get("/audit", study.key("steward")))["items"]} == {study.name}


def test_the_csv_keeps_text_as_text(server, study):
    key = study.key("steward", holder='=HYPERLINK("x"), Zoë')
    body = server.http.get(f"{study.path}/audit/export", headers=bearer(key)).content
    *_, last = csv.DictReader(io.StringIO(body.decode("utf-8-sig")))
    assert (last["action"], last["holder"]) == ("audit.export", '\'=HYPERLINK("x"), Zoë')


@pytest.mark.parametrize(
    ("statements", "broken_at"),
    [
        (["UPDATE audit SET holder = 'someone else' WHERE seq = 3"], 3),
        (["UPDATE audit SET subjects = '' WHERE seq = 4"], 4),
        (["DELETE FROM audit WHERE seq = 3"], 3),
        (["DELETE FROM audit WHERE seq = 1"], 1),
        (["UPDATE audit SET seq = -seq WHERE seq IN (3, 4)", "UPDATE audit SET seq = 7 + seq WHERE seq < 0"], 3),
        (["DELETE FROM audit WHERE seq > 4"], 5),
    ],
)
def test_verification_finds_tampering(tmp_path, monkeypatch, statements, broken_at):
    monkeypatch.setattr(chain, "PAGE", 2)
    with serving(tmp_path) as server:
        study = server.study()
        for pseudonym in "abcd":
            study.add(pseudonym)
        head = ok(study.get("/audit/head"))["head"]
        assert ok(study.get("/audit/verify", head=head))["ok"]
        with server.service.records.write() as session:
            for statement in statements:
                session.execute(text(statement))
        verdict = ok(study.get("/audit/verify", head=head))
        assert (verdict["ok"], verdict["broken_at"]) == (False, broken_at)
        for pseudonym in "efgh":  # A tail that has grown again is still not the old one.
            study.add(pseudonym)
        assert not ok(study.get("/audit/verify", head=head))["ok"]
