"""The CSV of the `custom` protocol, whose rows put sequences in the gallery or among the probes."""

import unicodedata
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from gaitway_models.evaluation.labelled import Labels, Mask
from gaitway_models.evaluation.partition import bad_partition, refuse_names
from gaitway_models.spreadsheet import Row, read_table

ANY = "*"
LEVELS = ("subject", "condition", "view")
COLUMNS = {
    "role": ("set", "split"),
    "subject": ("subjects", "subject id", "participant", "person"),
    "condition": ("conditions", "type"),
    "view": ("views",),
    "sequence": ("path", "file"),
}
IS_GALLERY = {"gallery": True, "probe": False, "probes": False, "query": False}

Pattern = tuple[str, ...]


def read_roles(path: Path, labels: Labels) -> tuple[Mask, Mask]:
    """The probes and the gallery. Where rows disagree about a sequence, the one with fewer `*` holds."""
    table = read_table(path, COLUMNS, required=("role",), code="bad_partition")
    levels = [level for level in LEVELS if level in table.columns]
    if not levels and "sequence" not in table.columns:
        raise bad_partition("Beside role, the header needs subject, condition and view, or sequence.")
    if table.ignored and "sequence" not in table.columns and len(levels) < len(LEVELS):
        # An absent column stands for any value, so a misspelt one would widen every row unnoticed.
        absent = " or ".join(level for level in LEVELS if level not in levels)
        raise bad_partition(f"The column '{table.ignored[0]}' is not known. Name it {absent}, or remove it.")
    names = list(map(_composed, zip(labels.subjects, labels.conditions, labels.views, strict=True)))

    @cache
    def by_pattern(stated: tuple[bool, ...]) -> dict[Pattern, list[int]]:
        found = defaultdict(list)
        for index, name in enumerate(names):
            found[tuple(part if given else ANY for part, given in zip(name, stated, strict=True))].append(index)
        return found

    deciding: dict[int, tuple[int, Row]] = {}
    missing: dict[Pattern, Row] = {}
    patterns = [(_composed(_pattern(row, table.columns)), row) for row in table.rows]
    for pattern, row in sorted(patterns, key=lambda pair: pair[0].count(ANY)):
        in_gallery, breadth = _in_gallery(row), pattern.count(ANY)
        if not (matches := by_pattern(tuple(part != ANY for part in pattern)).get(pattern, [])):
            missing[pattern] = row
        for index in matches:
            first_breadth, first = deciding.setdefault(index, (breadth, row))
            if first_breadth == breadth and _in_gallery(first) != in_gallery:
                raise row.error(f"{'/'.join(names[index])} has the other role on line {first.line}. It can have one.")
    refuse_names(
        [f"{'/'.join(pattern)} (line {row.line})" for pattern, row in missing.items()],
        "These are missing from the data",
        _advice(list(missing), labels),
    )
    probes, gallery = np.zeros((2, len(labels)), bool)
    for index, (_, row) in deciding.items():
        (gallery if _in_gallery(row) else probes)[index] = True
    if not (probes.any() and gallery.any()):
        raise bad_partition(f"No sequence has the role {'gallery' if probes.any() else 'probe'}. Add a row for it.")
    return probes, gallery


def _composed(name: Pattern) -> Pattern:
    """macOS spells accents in folder names differently from a keyboard."""
    return tuple(unicodedata.normalize("NFC", str(part)) for part in name)


def _in_gallery(row: Row) -> bool:
    if (role := row["role"].casefold()) not in IS_GALLERY:
        raise row.error(f"role is '{row['role']}'. Write gallery or probe.")
    return IS_GALLERY[role]


def _pattern(row: Row, columns: tuple[str, ...]) -> Pattern:
    if "sequence" in columns and not set(LEVELS) <= set(columns):
        parts = row["sequence"].replace("\\", "/").removesuffix(".npz").split("/")
        if len(parts) < len(LEVELS):
            raise row.error(f"sequence is '{row['sequence']}'. Write it as subject/condition/view.")
        return tuple(parts[-len(LEVELS) :])
    for level in LEVELS:
        if level in columns and not row[level]:  # Merged cells are saved this way, and do not mean 'any'.
            raise row.error(f"{level} is empty. Fill it in, or write {ANY} for any.")
    return tuple(row[level] or ANY for level in LEVELS)


def _advice(missing: list[Pattern], labels: Labels) -> str:
    for level, names in enumerate((labels.subjects, labels.conditions, labels.views)):
        present = set(names.tolist())
        padded = {name.lstrip("0"): name for name in sorted(present) if name.isdigit()}
        for typed in (pattern[level] for pattern in missing):
            if typed not in present and (meant := padded.get(typed.lstrip("0"))):
                return f"A spreadsheet may have turned {meant} into {typed}: format that column as text."
    return "Correct or remove those rows."
