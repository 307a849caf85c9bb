import contextlib
import csv
import datetime
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models import spreadsheet
from gaitway_models.errors import GaitwayError
from gaitway_models.spreadsheet import FORMULA_STARTS, csv_line, read_table, write_table

COLUMNS = {"participant": ("subject id",), "clip": ("file",), "start": ()}


def read(content):
    return read_table(content.encode() if isinstance(content, str) else content, COLUMNS, ("participant", "clip"))


def one_row(start, delimiter=","):
    return read(f'participant{delimiter}clip{delimiter}start\na{delimiter}b{delimiter}"{start}"').rows[0]


@pytest.mark.parametrize(
    "content",
    [
        "participant,clip\n007,a.mp4\nZoë,b.mp4\n",
        "\ufeffparticipant,clip\r\n007,a.mp4\r\nZoë,b.mp4",
        "participant,clip\r007,a.mp4\rZoë,b.mp4\r",
        "sep=;\nparticipant;clip\n007;a.mp4\nZoë;b.mp4\n",
        "participant\tclip\n007\ta.mp4\nZoë\tb.mp4\n",
        "Participant\nWalks, spring term;;\n;;\nparticipant;clip;\n007;a.mp4;\n;;\n\nZoë;b.mp4;\n;;\n",
        ',Subject_ID , FILE (path)*\n,007 , "a.mp4"\n,\u00a0Zoë,b.mp4\n',
        '"clip","notes","participant"\n"a.mp4","one,\ntwo","007"\n"b.mp4","","Zoë"\n',
        'participant,clip\n="007",a.mp4\n\ufeffparticipant,clip\nZoë,b.mp4\n',
    ],
)
def test_every_way_of_saving_reads_alike(content):
    assert [(row["participant"], row["clip"]) for row in read(content).rows] == [("007", "a.mp4"), ("Zoë", "b.mp4")]


def test_rows_know_their_lines_and_the_table_its_columns():
    table = read('Title\n\nparticipant,clip,Notes\na,b,"two\nlines"\n\nc,d\n')
    assert [row.line for row in table.rows] == [4, 7]
    assert (table.columns, table.ignored, table.rows[0]["start"]) == (("participant", "clip"), ("Notes",), "")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No header row"),
        ("007,a.mp4\n", "It needs these columns: participant, clip"),
        ("participant,video\n", "Line 1: the header lacks clip. It has: participant, video"),
        ("participant,clip,file\n", "'clip' and 'file' both name"),
        ("participant,clip\na,b\nc,d,e\n", "Line 3: there are more cells"),
        ('participant,clip,notes\na,b,"open\nc,d,\n', "Line 2: a quote opens"),
        ('participant,clip\na,"b\nc,d"\n', "Line 2: clip runs over several lines"),
        ("participant,clip\n#REF!,b\n", "Line 2: participant holds the spreadsheet's error"),
        ("participant,clip\na,b\nZoë,c\n".encode("cp1252"), 'Line 3 is not UTF-8 text. Save it as "CSV UTF-8"'),
        ("participant,clip\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(content, message):
    with pytest.raises(GaitwayError) as refusal:
        read(content)
    assert message in refusal.value.detail


def test_an_oversized_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_BYTES", 20)
    (tmp_path / "big.csv").write_text("participant,clip\n" + "a,b\n" * 9)
    with pytest.raises(GaitwayError, match="larger than"):
        read(tmp_path / "big.csv")


def test_numbers():
    assert [one_row(text).number("start") for text in ("2.5", "2,5", "0,250", "")] == [2.5, 2.5, 0.25, None]
    assert one_row("1,250", ";").number("start") == 1.25
    for text in ("1,250", "nan", "soon", "1.000,5"):
        with pytest.raises(GaitwayError, match="Line 2: start is"):
            one_row(text).number("start")


@pytest.mark.parametrize(
    "text", ["2031-03-25", "2031/3/25 00:00:00", "25.03.2031", "3/25/2031 12:00 AM", "25-Mar-2031", "March 25, 2031"]
)
def test_a_date_with_one_reading(text):
    assert one_row(text).date("start") == datetime.date(2031, 3, 25)


@pytest.mark.parametrize(
    ("text", "message"),
    [("01/02/2031", "2031-01-02 or 2031-02-01"), ("25/03/31", "full year"), ("47932", "not a date")],
)
def test_an_ambiguous_date_is_refused(text, message):
    with pytest.raises(GaitwayError, match=message):
        one_row(text).date("start")


@given(st.text(alphabet='participnl,;\t"\n\r\0 1=', max_size=60), st.booleans())
def test_any_text_is_read_or_refused(text, with_header):
    with contextlib.suppress(GaitwayError):
        for row in read("participant,clip,start\n" * with_header + text).rows:
            assert row.line > 1
            row.number("start"), row.date("start")


@given(st.lists(st.text(alphabet="=+-@'\"\t\r\n ,;a1", max_size=6), min_size=1, max_size=4))
def test_no_written_text_starts_a_formula(cells):
    [written] = csv.reader(io.StringIO(csv_line(cells), newline=""))
    assert all(cell in (text, f"'{text}") for text, cell in zip(cells, written, strict=True))
    assert not any(cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r")) for cell in written)


@given(st.lists(st.tuples(*[st.text(alphabet="=+-@'\",;é0", min_size=1, max_size=6)] * 2), max_size=5))
def test_what_is_written_reads_back(rows):
    stream = io.StringIO()
    write_table(stream, ("participant", "clip"), rows)
    assert [(row["participant"], row["clip"]) for row in read(stream.getvalue()).rows] == rows


def test_numbers_are_written_as_numbers():
    assert csv_line([-1.5, 2, "-1", None]) == '-1.5,2,"\'-1",""\r\n'
