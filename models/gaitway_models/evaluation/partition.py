"""A benchmark's split of people, in the JSON form that the datasets are published with."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gaitway_models.errors import GaitwayError
from gaitway_models.spreadsheet import read_text

NAMES_SHOWN = 50
_KEYS = ("TRAIN_SET", "TEST_SET", "PROBE_SET", "GALLERY_SET")


@dataclass(frozen=True)
class Partition:
    """Subjects, and sequences as `subject-condition-view`. A list that the file lacks is empty."""

    train: frozenset[str]
    test: frozenset[str]
    probes: frozenset[str]
    gallery: frozenset[str]


def read_partition(path: Path) -> Partition:
    try:
        lists = json.loads(read_text(path, "bad_partition", "Save it as UTF-8."), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise bad_partition(f"{path} is not JSON: line {error.lineno}, column {error.colno}: {error.msg}.") from error
    except (RecursionError, ValueError) as error:
        raise bad_partition(f"{path} holds more than lists of names.") from error
    if not isinstance(lists, dict) or not {"TRAIN_SET", "TEST_SET"} & lists.keys():
        raise bad_partition(f"{path} must be a JSON object with the lists TRAIN_SET and TEST_SET.")
    for key in _KEYS:
        names = lists.setdefault(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise bad_partition(f'{key} in {path} must be a list of names in quotes, such as ["001", "002"].')
    partition = Partition(*(frozenset(name.strip() for name in lists[key]) for key in _KEYS))
    refuse_names(partition.train & partition.test, "These subjects are in both TRAIN_SET and TEST_SET")
    return partition


def refuse_names(names: Collection[str], fault: str, advice: str = "") -> None:
    """Refuse the partition if there are any."""
    if names:
        ordered = sorted(names)
        more = f" and {len(ordered) - NAMES_SHOWN} more" if len(ordered) > NAMES_SHOWN else ""
        detail = f"{fault}: {', '.join(ordered[:NAMES_SHOWN])}{more}. {advice}".strip()
        raise GaitwayError("bad_partition", detail, {"names": ordered})


def bad_partition(detail: str) -> GaitwayError:
    return GaitwayError("bad_partition", detail)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key in _KEYS:
        if sum(name == key for name, _ in pairs) > 1:
            raise bad_partition(f"{key} is given twice. Keep one.")
    return dict(pairs)
