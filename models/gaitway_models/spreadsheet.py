"""CSV as spreadsheets save it, and CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import datetime
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from gaitway_models.errors import GaitwayError

MAX_BYTES = 64 * 2**20
DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001
SAVE_AS = 'Save it as "CSV UTF-8".'

_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # How people stop a spreadsheet from dropping the zeros of 007.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
_TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M|Z|[+-]\d\d:?\d\d)?$", re.IGNORECASE)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class Row:
    """Cells are text, stripped and otherwise as typed. A column that the file lacks reads as ''."""

    line: int
    cells: Mapping[str, str]
    code: str
    delimiter: str

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, detail: str) -> GaitwayError:
        return GaitwayError(self.code, f"Line {self.line}: {detail}", {"line": self.line})

    def number(self, column: str) -> float | None:
        """With a decimal point or a decimal comma."""
        if not (text := self[column]):
            return None
        if self.delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"{column} is '{text}', whose comma may mark decimals or thousands. Use a point or none.")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is '{text}', which is not a number such as 2.5.")
        return value

    def date(self, column: str) -> datetime.date | None:
        """In any order that can be read only one way."""
        if not (text := self[column]):
            return None
        readings = _readings_as_date(text)
        if len(readings) == 1:
            return readings.pop()
        fault = f"may mean {' or '.join(map(str, sorted(readings)))}" if readings else "is not a date with a full year"
        raise self.error(f"{column} is '{text}', which {fault}. Write it as YYYY-MM-DD.")


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    columns: tuple[str, ...]  # The wanted columns that the file has.
    ignored: tuple[str, ...]  # Its other headings, as typed.


def read_table(
    source: Path | bytes, columns: Mapping[str, Collection[str]], required: Collection[str], code: str = "bad_csv"
) -> Table:
    """Read the wanted `columns`, each given with its other names. Case, spacing and punctuation in headings are free.

    The header is the first row that names every `required` column, and the delimiter is the one that makes it so.
    """
    text = read_text(source, code, SAVE_AS)
    known = {_plain(spelling): name for name, others in columns.items() for spelling in (*others, name)}
    header_line, delimiter, headings = _find_header(text, known, required, code)
    names = [known.get(_plain(heading)) for heading in headings]
    for name in columns:
        if names.count(name) > 1:
            twice = " and ".join(f"'{heading}'" for heading, its in zip(headings, names, strict=True) if its == name)
            raise GaitwayError(code, f"Line {header_line}: {twice} both name the column '{name}'. Keep one.")
    rows = []
    for line, cells in _records(text, delimiter, code, after_line=header_line):
        if not any(cells) or cells == headings:  # Files that were joined repeat their header.
            continue
        row = Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name}, code, delimiter)
        if any(cells[len(headings) :]):
            raise row.error(f"there are more cells than headings. Put quotes around a cell that holds {delimiter!r}.")
        for name, cell in row.cells.items():
            if _SPREADSHEET_ERROR.fullmatch(cell):
                raise row.error(f"{name} holds the spreadsheet's error {cell}. Correct the cell and save again.")
            if "\n" in cell:
                raise row.error(f"{name} runs over several lines. Remove its line break, or close its quote.")
        rows.append(row)
    ignored = tuple(heading for heading, name in zip(headings, names, strict=True) if heading and not name)
    return Table(rows, tuple(name for name in names if name), ignored)


def read_text(source: Path | bytes, code: str, advice: str) -> str:
    """A user's text file, which must be UTF-8."""
    if isinstance(source, Path):
        with source.open("rb") as stream:
            source = stream.read(MAX_BYTES + 1)
    if len(source) > MAX_BYTES:
        raise GaitwayError(code, f"The file is larger than {MAX_BYTES // 2**20} MB. Split it.")
    try:
        return source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise GaitwayError(code, f"Line {line} is not UTF-8 text. {advice}") from error


def csv_line(cells: Iterable[object]) -> str:
    """One row with its line end. Numbers stay numbers; text that would run as a formula gets an apostrophe."""
    line = io.StringIO()
    # Quoting all text also keeps it in one cell for a spreadsheet that splits at semicolons.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_as_text, cells))
    return line.getvalue()


def write_table(stream: IO[str], header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """Open a file for this with `newline=""`, and with `encoding="utf-8-sig"` so that Excel reads its accents."""
    stream.write(csv_line(header))
    stream.writelines(map(csv_line, rows))


def _as_text(cell: object) -> object:
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(cell)
    return f"'{text}" if _looks_like_formula(text) else text


def _looks_like_formula(text: str) -> bool:
    # Apostrophes are skipped so that reading can tell the one that was added from those that were there.
    bare = text.lstrip("'")
    return bare.startswith(("\t", "\r")) or bare.lstrip().startswith(FORMULA_STARTS)


def _cell(raw: str) -> str:
    text = raw.strip().strip("\ufeff\u200b").strip()
    if text.startswith("'") and _looks_like_formula(text):
        return text[1:].strip()
    return kept[1] if (kept := _KEPT_AS_TEXT.fullmatch(text)) else text


def _plain(heading: str) -> str:
    """'Start (s)', 'START' and ' start* ' are one heading."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.casefold())


def _records(text: str, delimiter: str, code: str, after_line: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    # A quote that never closes would swallow the rest of the file unnoticed, and with it this last line.
    end = "\0end"
    reader = csv.reader(io.StringIO(f"{text}\n{end}", newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [end]:
                return
            if cells and cells[-1].endswith(end):
                break
            if line > after_line:
                yield line, [_cell(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise GaitwayError(code, f"Line {line}: a cell is too long, or its quote never closes.") from error
    raise GaitwayError(code, f"Line {line}: a quote opens here and never closes.")


def _find_header(
    text: str, known: Mapping[str, str], required: Collection[str], code: str
) -> tuple[int, str, list[str]]:
    candidates: list[tuple[int, str, list[str], set[str]]] = []
    fault = None
    for delimiter in DELIMITERS:
        try:
            for line, cells in islice(_records(text, delimiter, code), HEADER_WITHIN_ROWS):
                if named := {known[plain] for cell in cells if (plain := _plain(cell)) in known}:
                    candidates.append((line, delimiter, cells, named))
        except GaitwayError as error:  # Quotes need not pair up under the wrong delimiter.
            fault = fault or error
    wanted = ", ".join(required)
    if not candidates:
        raise fault or GaitwayError(code, f"No header row was found. It needs these columns: {wanted}. {SAVE_AS}")
    # Of the rows that name as many required columns, a title that happens to name one has fewer of the others.
    line, delimiter, cells, named = min(candidates, key=lambda it: (len(set(required) - it[3]), -len(it[3]), it[0]))
    if missing := [name for name in required if name not in named]:
        found = ", ".join(cell[:40] for cell in cells[:20] if cell)
        raise GaitwayError(code, f"Line {line}: the header lacks {' and '.join(missing)}. It has: {found}.")
    return line, delimiter, cells


def _readings_as_date(text: str) -> set[datetime.date]:
    fields = re.split(r"[-/., ]+", _TIME_OF_DAY.sub("", text).strip(". ").casefold())
    if len(fields) != 3:
        return set()
    readings = set()
    for year, month, day in ((0, 1, 2), (2, 1, 0), (2, 0, 1)):
        by_name = [n for n, name in enumerate(_MONTHS, 1) if len(fields[month]) > 2 and name.startswith(fields[month])]
        try:
            if len(fields[year]) == 4:
                number = by_name[0] if by_name else int(fields[month])
                readings.add(datetime.date(int(fields[year]), number, int(fields[day])))
        except (ValueError, OverflowError):
            continue
    return readings
