"""`gaitway evaluate`."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from gaitway.cli.output import JsonFlag, print_json, print_table, progress_bar, stdout

if TYPE_CHECKING:
    from gaitway_models.evaluation.results import Summary

app = typer.Typer()

Protocol = Literal["gait3d", "ccpg", "sustech1k", "casia-b", "casia-b-cross-view", "ccgr-mini", "custom"]


@app.command()
def evaluate(
    protocol: Annotated[Protocol, Option(case_sensitive=False, help="A benchmark's, or your own from a CSV.")],
    model: Annotated[Path | None, Option(help="A bundle; by default the one that Gaitway ships.")] = None,
    data: Annotated[Path | None, Option(help="A dataset of sequences.")] = None,
    descriptors: Annotated[Path | None, Option(help="An .npz from `gaitway embed`, in place of those two.")] = None,
    partition: Annotated[
        Path | None, Option(help="The benchmark's JSON; for custom, a CSV of role, subject, condition and view.")
    ] = None,
    report: Annotated[Path | None, Option(dir_okay=False, help="Write an HTML report with plots here.")] = None,
    different_people: Annotated[
        bool, Option("--different-people", help="Test subjects named like training subjects are other people.")
    ] = False,
    device: Annotated[str, Option(help="Where to encode: cpu, cuda or cuda:N.")] = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Score a model by a benchmark's protocol, with intervals, equal error rate and open-set error rates."""
    if (data is None) == (descriptors is None) or (descriptors and model):
        raise typer.BadParameter("give either --model and --data, or --descriptors")
    if report and not report.parent.is_dir():
        raise typer.BadParameter(f"the folder {report.parent} does not exist", param_hint="--report")

    from gaitway_models.evaluation import scoring
    from gaitway_models.evaluation.labelled import DescriptorSet
    from gaitway_models.evaluation.protocols import plan_for

    if descriptors:
        encoded = DescriptorSet.load(descriptors)
        plan = plan_for(protocol, encoded.labels, partition, () if different_people else encoded.training_subjects)
    elif data:
        from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
        from gaitway_models.dataset import Dataset
        from gaitway_models.evaluation.encoding import encode_entries, labels_of
        from gaitway_models.runtime import Encoder

        bundle, entries = Bundle.open(model or DEFAULT_BUNDLE), Dataset(data).entries
        trained_on = () if different_people else bundle.manifest.training_subjects
        plan = plan_for(protocol, labels_of(entries), partition, trained_on)
        plan, entries = plan.narrowed(), list(compress(entries, plan.used))
        with progress_bar() as progress:
            task = progress.add_task("Encoding", total=len(entries))
            encoded = encode_entries(Encoder(bundle, device), entries, lambda done: progress.advance(task, done))

    evaluation = scoring.evaluate(plan, encoded.descriptors, encoded.distance, encoded.bundle)
    if as_json:
        print_json(evaluation.summary.model_dump())
    else:
        print_summary(evaluation.summary)
    if report:
        from gaitway_models.evaluation.report import evaluation_report

        report.write_text(evaluation_report(evaluation), encoding="utf-8")


def print_summary(summary: "Summary") -> None:
    stdout.print(f"{summary.protocol}: {summary.people:,} people, {summary.sequences:,} sequences")
    rows = [*summary.rows(summary.scores), ("", "", ""), *summary.rows(summary.extras)]
    print_table(("", "%", "95% interval"), rows)
    for note in summary.notes:
        stdout.print(f"Note: {note}")
