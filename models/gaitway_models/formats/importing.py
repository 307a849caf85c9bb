"""Import trees of `<subject>/<condition>/<view>/` folders as a dataset."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from gaitway_models.alignment import Variant
from gaitway_models.dataset import entry_path, visible, write_entry
from gaitway_models.errors import GaitwayError
from gaitway_models.formats.opengait import SequenceReader, Skip
from gaitway_models.parallel import parallel_map

LAYOUT = "<subject>/<condition>/<view>/"
Name = tuple[str, ...]


@dataclass(frozen=True)
class ImportOptions:
    size: int = 64
    variant: Variant = "standard"
    fps: float | None = None
    pose_source: str | None = None
    ignore: tuple[str, ...] = ()  # Patterns of file names that are not even opened.
    overwrite: bool = False


@dataclass
class ImportReport:
    imported: Counter[str] = field(default_factory=Counter)  # Sequences, by the modalities that they have.
    already_there: int = 0
    skipped_sequences: list[Skip] = field(default_factory=list)
    skipped_files: list[Skip] = field(default_factory=list)

    def add(self, other: "ImportReport") -> None:
        self.imported += other.imported
        self.already_there += other.already_there
        self.skipped_sequences += other.skipped_sequences
        self.skipped_files += other.skipped_files


def import_trees(
    trees: Iterable[Path],
    out: Path,
    options: ImportOptions,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> ImportReport:
    """Folders of the same name in several trees make one sequence, as Gait3D's masks and SMPL files do."""
    report = ImportReport()
    sources: dict[Name, list[Path]] = defaultdict(list)
    for tree in trees:
        if not tree.is_dir():
            raise GaitwayError("bad_dataset", f"{tree} is not a folder. Unpack an archive first.")
        folders = _view_folders(tree, report.skipped_files)
        if not folders:
            raise GaitwayError("bad_dataset", f"{tree} holds no {LAYOUT} folders. Give the folder of the subjects.")
        for folder in folders:
            sources[folder.parts[-3:]].append(folder)
    for done, one in enumerate(parallel_map(partial(_import_one, out, options), [*sources.values()], workers), 1):
        report.add(one)
        progress(done, len(sources))
    return report


def _view_folders(tree: Path, skipped: list[Skip]) -> list[Path]:
    folders = [tree]
    for _ in range(3):
        found = [each for folder in folders for each in visible(folder)]
        skipped += [Skip(Path(each), f"not inside a {LAYOUT} folder") for each in found if not each.is_dir()]
        folders = [Path(each) for each in found if each.is_dir()]
    return folders


def _import_one(out: Path, options: ImportOptions, folders: list[Path]) -> ImportReport:
    subject, condition, view = folders[0].parts[-3:]
    reader = SequenceReader(options.size, options.variant)
    report = ImportReport(skipped_files=reader.skipped)
    try:
        if entry_path(out, subject, condition, view).exists() and not options.overwrite:
            return ImportReport(already_there=1)
        found = [each for folder in folders for each in visible(folder)]
        found = [each for each in found if not any(fnmatchcase(each.name, pattern) for pattern in options.ignore)]
        reader.skipped += [Skip(Path(each), f"a folder deeper than {LAYOUT}") for each in found if each.is_dir()]
        sequence = reader.read(Path(each) for each in found if each.is_file())
        sequence = replace(sequence, fps=options.fps, extractor=options.pose_source)
    except (GaitwayError, PermissionError) as error:
        reason = error.detail if isinstance(error, GaitwayError) else "a file may not be read"
        report.skipped_sequences.append(Skip(folders[0], reason))
        return report
    write_entry(out, subject, condition, view, sequence)
    report.imported[" + ".join(sequence.arrays)] += 1
    return report
