"""A folder tree: PARTICIPANT/[VISIT/[TAG/...]]clip."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from gaitway.roster.plan import CODE, Plan, StatedConsent, Walk, enroll_request, likeness
from gaitway_models.errors import GaitwayError

CLIP_SUFFIXES = {
    ".npz",
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".webm",
    ".avi",
    ".mts",
    ".m2ts",
    ".ts",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".3gp",
}
HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
LAYOUT = "Put each person's clips in a folder named by their pseudonym, or name the one person with --participant."


def read_tree(
    root: Path | str, *, participant: str | None = None, visit: str | None = None, tags: Iterable[str] = ()
) -> Plan:
    """With `participant` or `visit`, the tree lacks that level. Folder names are sent; file names never are."""
    root, tags = Path(root), list(tags)
    plan = Plan()
    skipped: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for file, folders in _files(root, (), frozenset()):
        if file.suffix.lower() not in CLIP_SUFFIXES:
            skipped[file.suffix.lower() or "without a suffix"] += 1
            continue
        if participant is None and not folders:
            raise GaitwayError(CODE, f"{file} is in no participant's folder. {LAYOUT}")
        levels = iter(folders)
        try:
            request = enroll_request(
                participant=next(levels) if participant is None else participant,
                visit=visit or next(levels, None),
                tags=[*tags, *levels],
            )
        except GaitwayError as error:
            raise GaitwayError(CODE, f"{file.parent}: {error.detail}") from None
        if (first := spellings.setdefault(likeness(request.participant), request.participant)) != request.participant:
            raise GaitwayError(CODE, f"The folders '{first}' and '{request.participant}' look like one person's.")
        plan.people[request.participant] = StatedConsent()
        plan.walks.append(Walk(file, request))
    if not plan.walks:
        raise GaitwayError(CODE, f"{root} holds no video or .npz file. {LAYOUT}")
    if skipped:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in skipped.most_common())
        plan.notes.append(f"Files that are not clips were left out: {counts}.")
    return plan


def _files(folder: Path, names: tuple[str, ...], above: frozenset[Path]) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Links are followed, since labs keep video on other disks, but never in a circle."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(HIDDEN):
            continue
        if entry.is_dir():
            yield from _files(Path(entry.path), (*names, entry.name), above | {real})
        else:
            yield Path(entry.path), names
