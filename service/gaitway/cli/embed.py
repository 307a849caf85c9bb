"""`gaitway embed`: descriptors by the serving runtime, without a service."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gaitway.cli.output import JsonFlag, print_json, progress_bar, stdout

app = typer.Typer()


@app.command()
def embed(
    source: Annotated[Path, Argument(exists=True, metavar="SEQUENCE", help="A sequence file, or a dataset's folder.")],
    out: Annotated[Path, Option(dir_okay=False, help="An .npy for a sequence; an .npz for a dataset.")],
    model: Annotated[Path | None, Option(help="A bundle; by default the one that Gaitway ships.")] = None,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    threads: Annotated[int | None, Option(min=1, help="By default, one for each core.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a sequence's descriptor (parts x width), or a dataset's descriptors with their names."""
    kind, suffix = ("a dataset", ".npz") if source.is_dir() else ("a sequence", ".npy")
    if out.suffix.lower() != suffix:
        raise typer.BadParameter(f"for {kind}, name a file that ends in {suffix}", param_hint="--out")

    import numpy as np

    from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
    from gaitway_models.dataset import Dataset, written_whole
    from gaitway_models.runtime import Encoder
    from gaitway_models.sequence import Sequence

    bundle = Bundle.open(model or DEFAULT_BUNDLE)
    shape: tuple[int, ...] = (bundle.manifest.parts, bundle.manifest.width)
    if source.is_dir():
        from gaitway_models.evaluation.encoding import encode_entries

        entries = Dataset(source).entries
        if out.exists() and any(out.samefile(entry.path) for entry in entries):
            raise typer.BadParameter("that file is one of the dataset's sequences", param_hint="--out")
        encoder, shape = Encoder(bundle, device, threads), (len(entries), *shape)
        with written_whole(out) as stream, progress_bar() as progress:
            task = progress.add_task("Encoding", total=len(entries))
            encode_entries(encoder, entries, lambda done: progress.advance(task, done)).save(stream)
    else:
        sequence = Sequence.load(source)
        with written_whole(out) as stream:
            np.save(stream, Encoder(bundle, device, threads).encode(sequence))
    if as_json:
        print_json({"out": out, "shape": shape, "bundle": bundle.id})
    else:
        stdout.print(f"Wrote {' x '.join(map(str, shape))} values to {out}, by bundle {bundle.id}.", soft_wrap=True)
