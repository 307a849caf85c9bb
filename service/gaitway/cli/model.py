"""`gaitway model`: make, inspect and add bundles."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from gaitway.cli.output import JsonFlag, print_json, print_table, stderr, stdout
from gaitway_models.errors import GaitwayError, needs_extra
from gaitway_models.formats.published import PUBLISHED

if TYPE_CHECKING:
    from gaitway_models.bundle import Bundle
    from gaitway_models.sequence import Sequence

app = typer.Typer(no_args_is_help=True, help="Make, inspect and add model bundles.")

Out = Annotated[Path, Option(help="The bundle's folder.")]
Precision = Annotated[Literal["float32", "int8"], Option(help="int8 is faster on a CPU, and changes descriptors.")]
Samples = Annotated[
    Path | None, Option(help="A dataset of typical sequences, for int8's ranges and the check; else simulated ones.")
]
Fps = Annotated[float | None, Option(min=1, max=1000, help="Resample clips to the rate that it was trained at.")]
Replace = Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")]

_SAMPLED_SEQUENCES = 32


@app.command("import")
def import_checkpoint(
    checkpoint: Annotated[Path, Argument(exists=True, dir_okay=False, help="An OpenGait .pt file.")],
    out: Out,
    metric: Annotated[Literal["euclidean", "cosine"] | None, Option(help="Needed for SMPLGait.")] = None,
    pose_source: Annotated[str | None, Option(help="The extractor whose pose it was trained on.")] = None,
    fps: Fps = None,
    terms: Annotated[str, Option(help="The terms of use that the bundle states.")] = "",
    precision: Precision = "float32",
    samples: Samples = None,
    replace: Replace = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn an OpenGait checkpoint into a bundle. No code from the file is run."""
    _require_place(out, replace)
    from gaitway_models.formats.checkpoint import read_checkpoint
    from gaitway_models.networks.export import write_bundle

    found = read_checkpoint(checkpoint, metric=metric, pose_source=pose_source, fps=fps)
    if (assumed := found.network.inputs.pose_source) and not pose_source:
        stderr.print(
            f"Assuming the paper's pose source, the '{assumed}' extractor. If that is wrong, pass --pose-source.",
            soft_wrap=True,
        )
    terms = terms or "Imported from a checkpoint. The terms of its authors and of its training data apply."
    check = _sampled(samples)
    _show(
        write_bundle(found.network, found.name, found.config, out, terms=terms, precision=precision, check=check),
        as_json,
    )


@app.command()
def pull(
    name: Annotated[str, Argument(help=f"One of: {', '.join(PUBLISHED)}.")],
    out: Annotated[Path | None, Option(help="The bundle's folder; by default NAME.")] = None,
    accept_terms: Annotated[bool, Option("--accept-terms", help="Accept the weights' terms without a prompt.")] = False,
    fps: Fps = None,
    precision: Precision = "float32",
    samples: Samples = None,
    replace: Replace = False,
    as_json: JsonFlag = False,
) -> None:
    """Fetch weights that OpenGait publishes, and make a bundle of them."""
    if name not in PUBLISHED:
        raise typer.BadParameter(f"choose one of {', '.join(PUBLISHED)}", param_hint="NAME")
    published, out = PUBLISHED[name], out or Path(name)
    _require_place(out, replace)
    stderr.print(published.terms)
    if not (accept_terms or (sys.stdin.isatty() and typer.confirm("Do you accept these terms?", err=True))):
        raise GaitwayError("terms_not_accepted", "Nothing was fetched. To accept the terms, pass --accept-terms.")
    import_checkpoint(
        published.download(),
        out,
        fps=fps,
        terms=published.terms,
        precision=precision,
        samples=samples,
        replace=replace,
        as_json=as_json,
    )


@app.command()
def convert(
    out: Out,
    precision: Precision,
    bundle: Annotated[Path | None, Argument(help="By default the one that Gaitway ships.")] = None,
    samples: Samples = None,
    replace: Replace = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a bundle again in another precision. It is another model, so its accuracy figures are not carried over."""
    _require_place(out, replace)
    from gaitway_models.networks.export import convert_bundle

    _show(convert_bundle(_open(bundle), out, precision, _sampled(samples)), as_json)


@app.command()
def show(
    bundle: Annotated[Path | None, Argument(help="By default the one that Gaitway ships.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Verify a bundle, and print what it reads, gives and was trained on."""
    _show(_open(bundle), as_json)


@app.command()
def add(
    bundle: Annotated[Path, Argument(help="The bundle's folder.")],
    name: Annotated[str | None, Option(help="A name by which studies can choose it, beside its id.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a bundle available to the studies of the service at GAITWAY_URL. It needs an admin's GAITWAY_KEY."""
    from gaitway.client import Client

    with Client() as client:
        model = client.add_model(bundle, name)
    if as_json:
        print_json(model.model_dump(mode="json"))
        return
    stdout.print(f"Added {model.id}. A study chooses it with --model {model.name or model.id}.", soft_wrap=True)
    if not model.takes_video:
        stdout.print("This service's extractor cannot give its inputs, so it takes sequence files only.")


def _open(bundle: Path | None) -> "Bundle":
    from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle

    return Bundle.open(bundle or DEFAULT_BUNDLE)


def _require_place(out: Path, replace: bool) -> None:
    """Before any long work: PyTorch is installed, and the bundle can be written without a loss."""
    with needs_extra("train"):
        from gaitway_models.bundle import MANIFEST
        from gaitway_models.networks.export import require_bundle_place

    require_bundle_place(out)
    if (out / MANIFEST).exists() and not replace:
        raise GaitwayError("output_exists", f"There is a bundle at {out}. Choose another path, or pass --replace.")


def _sampled(dataset: Path | None) -> list["Sequence"]:
    from gaitway_models.dataset import Dataset

    entries = Dataset(dataset).entries if dataset else []
    count = min(len(entries), _SAMPLED_SEQUENCES)
    return [entries[index * len(entries) // count].load() for index in range(count)]


def _show(bundle: "Bundle", as_json: bool) -> None:
    manifest, inputs = bundle.manifest, bundle.manifest.inputs
    if as_json:
        print_json({"id": bundle.id, "path": bundle.path, "parts": manifest.parts} | manifest.model_dump(mode="json"))
        return
    shares: dict[str, float] = {}
    for group, weight in zip(manifest.part_groups, manifest.distance.part_weights, strict=True):
        shares[group] = shares.get(group, 0) + weight
    sizes = {"silhouettes": f" ({inputs.silhouette_size} px)"}
    rows: dict[str, Any] = {
        "network": manifest.network,
        "config": ", ".join(f"{key}={value}" for key, value in manifest.config.items() if value is not None),
        "reads": ", ".join(name + sizes.get(name, "") for name in sorted(inputs.required)),
        "pose source": inputs.pose_source,
        "frame rate": f"{inputs.fps:g} fps" if inputs.fps else "frame for frame",
        "mirroring": "turned to face right" if inputs.mirror else "none",
        "descriptor": f"{manifest.parts} parts x {manifest.width}, computed in {manifest.precision}",
        "distance": f"{manifest.distance.metric}; " + ", ".join(f"{k} {v:.0%}" for k, v in shares.items()),
        "trained on": f"{len(manifest.training_subjects):,} subjects" if manifest.training_subjects else "not recorded",
        **{name: f"{value:g}%" for name, value in manifest.accuracy.items()},
        "size": f"{sum(file.stat().st_size for file in bundle.files) / 1e6:.1f} MB",
        "terms": manifest.terms,
    }
    print_table(("bundle", bundle.id), [(key, value) for key, value in rows.items() if value])
