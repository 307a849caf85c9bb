"""Who is trained on, and who is kept out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gaitway_models.dataset import Dataset, Entry
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.partition import bad_partition, read_partition, refuse_names
from gaitway_models.training.recipe import Recipe

STANDARD_TRAINING_SUBJECTS = {
    "casia-b": {f"{number:03}" for number in range(1, 75)},
    "ccpg": {f"{number:03}" for number in range(100)},
}


@dataclass(frozen=True)
class Split:
    training: list[Entry]
    held_out: list[Entry]

    @property
    def people(self) -> list[NDArray[np.intp]]:
        """For each label, that person's places in `training`."""
        return [np.array(places) for places in _by_subject(self.training).values()]


def split_subjects(dataset: Dataset, recipe: Recipe, partition: Path | None, seen: Iterable[str] = ()) -> Split:
    """`seen` are the people on whom the starting bundle was trained, who cannot serve to measure accuracy."""
    places = _by_subject(dataset.entries)
    chosen = _training_subjects(list(places), recipe.data.protocol, partition)
    seen = set(seen)
    candidates = [subject for subject in chosen if len(places[subject]) > 1 and subject not in seen]
    if recipe.data.hold_out > len(candidates):
        detail = f"data.hold_out is {recipe.data.hold_out}, but {len(candidates)} new people have several sequences."
        raise GaitwayError("too_few_people", detail)
    # The same people for every seed, so that runs can be compared.
    held = {candidates[n] for n in np.random.default_rng(0).permutation(len(candidates))[: recipe.data.hold_out]}
    trained = set(chosen) - held
    if len(trained) < recipe.batch.people:
        detail = f"A batch takes {recipe.batch.people} people, and {dataset.root} has {len(trained)} to train on."
        keys = f"batch.people or data.hold_out, which keeps {len(held)} out" if held else "batch.people"
        raise GaitwayError("too_few_people", f"{detail} Add people, or lower {keys}.")
    return Split(*([entry for entry in dataset.entries if entry.subject in group] for group in (trained, held)))


def _training_subjects(on_disk: list[str], protocol: str | None, partition: Path | None) -> list[str]:
    if partition:
        listed = read_partition(partition).train
        if not listed:
            raise bad_partition(f"The TRAIN_SET of {partition} names nobody.")
        advice = "Add them to the dataset, or take them out of the partition."
        refuse_names(listed.difference(on_disk), "These training subjects are missing from the data", advice)
        return sorted(listed)
    if protocol is None:
        return on_disk
    if standard := sorted(STANDARD_TRAINING_SUBJECTS.get(protocol, set()).intersection(on_disk)):
        return standard
    raise bad_partition(
        f"This recipe is for {protocol}, and needs --partition with the JSON file that keeps its test subjects out. "
        "To train on everyone, use a recipe that names no benchmark."
    )


def _by_subject(entries: Sequence[Entry]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, entry in enumerate(entries):
        places[entry.subject].append(place)
    return places
