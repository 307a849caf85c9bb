"""From a recipe and a dataset to a trained network and its bundle."""

import copy
import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from gaitway_models.bundle import MANIFEST, Bundle
from gaitway_models.dataset import Dataset, subjects_of
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.export import load_network, require_bundle_place, write_bundle
from gaitway_models.networks.registry import build_network
from gaitway_models.training.batches import Batches, Labelled
from gaitway_models.training.held_out import held_out_accuracy
from gaitway_models.training.learner import Learner
from gaitway_models.training.machine import Machine
from gaitway_models.training.pack import open_pack
from gaitway_models.training.recipe import Augment, Recipe
from gaitway_models.training.run_folder import RunFolder, run_identity
from gaitway_models.training.subjects import split_subjects

CHECKED_SEQUENCES = 32  # Export checks served descriptors on some of these, and int8 takes its ranges from all.

Report = Callable[[str, int, int, str], None]  # The stage, how much of it is done, its total, and a remark.


@dataclass(frozen=True)
class Trained:
    network: GaitNetwork  # In evaluation mode, on the device that trained it.
    losses: dict[str, float]  # Means over the last steps.
    accuracy: dict[str, float]
    accuracy_before: dict[str, float]  # Of the starting bundle, on the same people.
    bundle: Bundle | None  # None without `out`, and in all but the first process of a distributed run.


def train(
    recipe: Recipe,
    data: Path,
    out: Path | None = None,
    *,
    partition: Path | None = None,
    start: Bundle | None = None,
    cache: Path | None = None,
    restart: bool = False,
    report: Report = lambda stage, done, total, remark: None,
) -> Trained:
    """Train on the dataset `data`, or fine-tune `start` on it, and write the bundle `out`.

    The run lives in `<out>.run`, and calling this again continues it. Without `out`, nothing but the pack is written.
    """
    machine = Machine.choose(recipe.run)
    run = None if out is None else run_folder(out, restart)
    torch.manual_seed(recipe.seed)
    name, options, network = starting_network(recipe, start)
    inherited = start.manifest.training_subjects if start else ()
    split = split_subjects(Dataset(data), recipe, partition, inherited)

    with ExitStack() as stack:
        if run and machine.leads:
            stack.enter_context(run.claimed(restart))
        cache = _cache_folder(data, cache, run)
        pack = open_pack(split.training, network.inputs, cache, lambda done, total: report("Packing", done, total, ""))
        stack.callback(pack.close)
        network.inputs = pack.trained_inputs(network.inputs)
        batches = Batches(pack, split.people, recipe.batch, recipe.augment, recipe.seed, range(recipe.batch.size))

        with machine.joined():
            learner = Learner(copy.deepcopy(network), len(batches.people), recipe, machine)
            identity = run_identity(recipe, pack.digest, start.id if start else None)
            if run and not restart and (state := run.load(identity)):
                learner.load_state_dict(state)
            own_rows = replace(batches, rows=machine.rows(recipe.batch.size))
            with closing(own_rows.stream(learner.batches, machine.device, machine.workers)) as stream:
                losses = _learn(learner, stream, run if machine.leads else None, identity, report)

        network.to(machine.device).eval()
        torch.backends.cudnn.benchmark = False  # It would search again for every length of sequence.
        before = held_out_accuracy(network, split.held_out, machine.device) if start and machine.leads else {}
        _take_weights(network, learner.weights(), recipe.network.keep_start if start else 0)
        if not machine.leads:
            return Trained(network, losses, {}, {}, None)
        report("Finishing", 0, 1, "")
        if recipe.network.finish_training:
            plain = replace(batches, chances=Augment()).stream(learner.batches, machine.device, machine.workers)
            with closing(plain), torch.no_grad():
                network.finish_training(plain)
        accuracy = held_out_accuracy(network, split.held_out, machine.device)
        if out is None:
            return Trained(network, losses, accuracy, before, None)
        terms = (start.manifest.terms if start else "", recipe.bundle.terms)
        bundle = write_bundle(
            network,
            name,
            options,
            out,
            terms="\n".join(dict.fromkeys(filter(None, terms))),
            training_subjects=[*inherited, *subjects_of(split.training)],
            accuracy=accuracy,
            precision=recipe.bundle.precision,
            check=[entry.load() for entry in split.training[:: math.ceil(len(split.training) / CHECKED_SEQUENCES)]],
        )
        return Trained(network, losses, accuracy, before, bundle)


def run_folder(out: Path, restart: bool) -> RunFolder:
    """The folder of the run that makes `out`. Refuses at once an `out` that the run must not replace."""
    out = out.resolve()
    require_bundle_place(out)
    run = RunFolder(out.with_name(f"{out.name}.run"))
    if (out / MANIFEST).exists() and not (restart or run.checkpoint.exists()):
        raise GaitwayError("output_exists", f"{out} is a bundle. Choose another --out, or add --restart to replace it.")
    return run


def starting_network(recipe: Recipe, start: Bundle | None) -> tuple[str, dict[str, Any], GaitNetwork]:
    name, options = recipe.network.name, recipe.network.options
    if start is None:
        if name is None:
            raise GaitwayError("bad_recipe", "The recipe names no network. Set network.name, or give --from BUNDLE.")
        return name, options, build_network(name, options)
    if name not in (None, start.manifest.network):
        detail = f"The recipe trains {name}, but the bundle holds {start.manifest.network}."
        raise GaitwayError("bad_recipe", f"{detail} Use the recipe finetune, which takes any network.")
    name, changed = start.manifest.network, options
    options = start.manifest.config | changed
    network = load_network(start)
    if options != start.manifest.config:
        weights, network = network.state_dict(), build_network(name, options)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            detail = f"The bundle's weights do not fit these network.options: {', '.join(changed)}."
            raise GaitwayError("bad_recipe", f"{detail} Use the recipe finetune, which keeps the bundle's.") from error
    return name, options, network


def _take_weights(network: GaitNetwork, learned: dict[str, torch.Tensor], keep: float) -> None:
    if keep:
        own = network.state_dict()
        learned = {key: new.lerp(own[key], keep) if new.is_floating_point() else new for key, new in learned.items()}
    network.load_state_dict(learned)


def _cache_folder(data: Path, cache: Path | None, run: RunFolder | None) -> Path:
    """In the dataset unless told otherwise, so that deleting the dataset deletes its copies too."""
    if cache:
        return cache / hashlib.sha256(bytes(data.resolve())).hexdigest()[:16]
    return (data if run is None or os.access(data, os.W_OK) else run.path) / ".packs"


def _learn(
    learner: Learner, batches: Iterator[Labelled], run: RunFolder | None, identity: dict[str, Any], report: Report
) -> dict[str, float]:
    settings, last_step, machine = learner.recipe.run, learner.recipe.schedule.steps, learner.machine
    remark = f"on {machine.device.type} in {machine.precision}" + (", resumed" if learner.steps else "")
    report("Training", learner.steps, last_step, remark)
    recent: list[dict[str, torch.Tensor]] = []
    means: dict[str, float] = {}
    logged_at = saved_at = time.monotonic()
    with ExitStack() as stack:
        # Events after the checkpoint, from a run that was killed, are hidden: those steps are taken again.
        board = run and stack.enter_context(SummaryWriter(str(run.logs), purge_step=learner.steps + 1, flush_secs=10))
        while learner.steps < last_step:
            recent.append(learner.learn(*next(batches)))
            now, ending = time.monotonic(), learner.steps == last_step
            saving = ending or now - saved_at >= settings.checkpoint_seconds
            if saving or len(recent) == settings.log_every:
                means = _means(recent, learner.steps)
                remark = "  ".join(f"{name} {value:.4f}" for name, value in means.items())
                if board:
                    for name, value in means.items():
                        board.add_scalar(f"loss/{name}", value, learner.steps)
                    board.add_scalar("learning_rate", learner.learning_rate, learner.steps)
                    board.add_scalar("steps_per_second", len(recent) / (time.monotonic() - logged_at), learner.steps)
                recent, logged_at = [], time.monotonic()
            if saving:
                if run:
                    run.save(learner.state_dict(), identity)
                saved_at = time.monotonic()
            report("Training", learner.steps, last_step, remark)
    return means


def _means(recent: list[dict[str, torch.Tensor]], step: int) -> dict[str, float]:
    """The one place where the loop waits for a GPU. It comes before every checkpoint, so none holds a ruined run."""
    means = {name: float(torch.stack([losses[name] for losses in recent]).mean()) for name in recent[0]}
    if not math.isfinite(means["total"]):
        detail = f"The loss stopped being a finite number by step {step}."
        advice = "Lower optimiser.learning_rate, or set schedule.warm_up or optimiser.clip_norm."
        raise GaitwayError("training_diverged", f"{detail} {advice}")
    return means
