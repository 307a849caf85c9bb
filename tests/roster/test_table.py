import csv
import io
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway.roster import StatedConsent, read_roster
from gaitway.roster.plan import likeness
from gaitway_models.errors import GaitwayError

HEADER = ["participant", "consent", "expires_on", "clip", "visit", "tags", "target", "start", "end"]
CLEAN = """participant,consent,expires_on,clip,visit,tags,target,interval
007,F-1,2099-12-31,clips/a.mp4,day 1,coat;bag,"2.5:10,20,110,220",1.5-6
007,F-1,2099-12-31,clips/b.mp4,day 2,,,
Zoë,F-2,2099-06-30,clips/c.mp4,day 1,,,
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("roster") / "roster.csv"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_roster(path)

    read.folder = path.parent
    return read


def meaning(plan):
    return plan.people, [(walk.clip, walk.request) for walk in plan.walks]


def test_every_column_is_read(read):
    plan = read(CLEAN)
    assert plan.people == {
        "007": StatedConsent("F-1", date(2099, 12, 31)),
        "Zoë": StatedConsent("F-2", date(2099, 6, 30)),
    }
    first = plan.walks[0]
    assert (first.clip, first.line) == (read.folder / "clips/a.mp4", 2)
    assert first.request.model_dump() == {
        "participant": "007",
        "visit": "day 1",
        "tags": ["bag", "coat"],
        "target": "2.5:10,20,110,220",
        "start": 1.5,
        "end": 6,
    }
    assert len(plan.walks) == 3


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Pilot study,,\n,,\n" + CLEAN + ",,,,,,,\n",
        CLEAN.replace("participant,consent,expires_on,clip", "Subject ID,Consent ref.,Valid until,Video file"),
        CLEAN.replace("007", '"=""007"""'),
        CLEAN.replace("consent,", "Consent form,"),
        CLEAN.replace("007", "'007"),
        CLEAN.replace("clips/", "clips\\"),
        CLEAN.replace("2099-12-31", "31.12.2099").replace("2099-06-30", "6/30/2099 00:00"),
        CLEAN.replace("1.5-6", '"1,5 \u2013 6"'),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("F-1,2099-12-31,clips/b", ",,clips/b"),
        CLEAN.replace("day 1", "day\u00a01", 1),
        CLEAN + "Total,,,,3,,,\n",
        CLEAN + CLEAN,
    ],
)
def test_a_roster_as_people_save_it_means_the_same(read, saved):
    assert meaning(read(saved)) == meaning(read(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("007,F-1,2099-12-31,clips/b", "7,F-1,2099-12-31,clips/b", 3, "line 2 has '007'"),
        ("007,F-1,2099-12-31,clips/b", ",,,clips/b", 3, "participant is empty"),
        ("Zoë", "7.0", 4, "rewrites a number"),
        ("Zoë", "1.23E+11", 4, "rewrites a number"),
        ("Zoë", "../x", 4, "a pseudonym has"),
        ("Zoë,F-2,2099-06-30,clips/c", "12,F-2,2099-06-30,clips/012/c", 4, "filed under '012'"),
        ("2099-06-30", "01/02/2099", 4, "2099-01-02 or 2099-02-01"),
        ("F-1,2099-12-31,clips/b", "F-9,2099-12-31,clips/b", 3, "one consent"),
        ("c.mp4,day 1", "c.mp4,Day 1", 4, "line 2 has 'day 1'"),
        ("day 2", "day\x1b2", 3, "control character"),
        ("F-2", "No", 4, "signed form"),
        ("clips/c", "clips/b", 4, "same clip"),
        ("1.5-6", "6-1.5", 2, "not after the start"),
        ("1.5-6", "01-Jun", 2, "into a date"),
        ("2.5:10,20,110,220", "10,20,110,220", 2, "SECONDS:X1"),
        ("1.5-6", "3-6", 2, "between start and end"),
    ],
)
def test_a_fault_names_its_line_and_cause(read, old, new, line, cause):
    with pytest.raises(GaitwayError) as caught:
        read(CLEAN.replace(old, new))
    assert (caught.value.code, caught.value.context) == ("bad_roster", {"lines": [line]})
    assert cause in caught.value.detail


def test_all_faults_are_counted_at_once(read):
    with pytest.raises(GaitwayError, match="And 5 more lines") as caught:
        read("participant,clip\n" + ",a.mp4\n" * 25)
    assert caught.value.context["lines"] == list(range(2, 27))


def test_other_columns_are_named_and_not_read(read):
    plan = read("participant,real name,clip\np1,Somebody,a.mp4\n")
    assert "real name" in plan.notes[0]
    assert "Somebody" not in repr(plan)


def test_a_missing_scopes_column_states_nothing_and_an_empty_cell_states_none(read):
    assert read("participant,consent\np1,F\n").people["p1"].scopes is None
    people = read("participant,consent,scopes\np1,F,\np2,F,Train + retain video\n").people
    assert [consent.scopes for consent in people.values()] == [(), ("retain_video", "train")]


@pytest.mark.parametrize("content", ["", "participant,clip\n", "participant,age\np1,30\n", "a,b\n1,2\n"])
def test_a_file_with_nothing_to_enrol_is_refused(read, content):
    with pytest.raises(GaitwayError, match="bad_roster"):
        read(content)


pseudonyms = st.from_regex(r"0{0,3}[0-9]{1,4}|[A-Zé][a-z0-9_]{0,4}(-[0-9]{2})?", fullmatch=True)
labels = st.from_regex(r"[a-zü]( ?[a-z1-9\"'/]){0,5}", fullmatch=True)
walks = st.fixed_dictionaries(
    {"visit": st.none() | labels, "tags": st.lists(labels, max_size=3), "start": st.none() | st.integers(0, 400)}
)


@given(
    people=st.lists(st.tuples(pseudonyms, walks), min_size=1, max_size=6, unique_by=lambda it: likeness(it[0])),
    day=st.dates(date(2030, 1, 1), date(2099, 1, 1)),
    columns=st.permutations(HEADER),
    delimiter=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_what_a_spreadsheet_wrote_is_what_is_read(read, people, day, columns, delimiter, line_end, quoting, encoding):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writeheader()
    for index, (pseudonym, walk) in enumerate(people):
        start = "" if walk["start"] is None else str(walk["start"] / 4).replace(".", "," if delimiter == ";" else ".")
        cells = {"visit": walk["visit"], "tags": ", ".join(walk["tags"]), "start": start, "clip": f"walk {index}.mp4"}
        writer.writerow({"participant": pseudonym, "consent": "form; 1, a", "expires_on": day, **cells})

    plan = read(text.getvalue().encode(encoding))

    assert plan.people == {pseudonym: StatedConsent("form; 1, a", day) for pseudonym, _ in people}
    for index, ((pseudonym, wanted), walk) in enumerate(zip(people, plan.walks, strict=True)):
        request = walk.request
        assert walk.clip == read.folder / f"walk {index}.mp4"
        assert (request.participant, request.visit) == (pseudonym, wanted["visit"])
        assert request.tags == sorted(set(wanted["tags"]))
        assert request.start == (None if wanted["start"] is None else wanted["start"] / 4)


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 8), st.text(max_size=4)), min_size=1, max_size=4))
def test_a_damaged_roster_is_read_or_refused_in_words(read, edits):
    text = CLEAN
    for position, length, inserted in edits:
        text = text[:position] + inserted + text[position + length :]
    try:
        plan = read(text)
    except GaitwayError as error:
        assert error.code == "bad_roster"
    else:
        assert {walk.request.participant for walk in plan.walks} <= plan.people.keys()
        assert all(isinstance(walk.clip, Path) for walk in plan.walks)


@given(st.binary(max_size=200))
def test_bytes_that_are_no_roster_are_refused(read, content):
    with pytest.raises(GaitwayError, match="bad_roster"):
        read(content)
