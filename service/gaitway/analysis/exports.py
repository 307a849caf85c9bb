"""The files that leave a study. People are named by pseudonym inside them, and never in a file's own name."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from gaitway import clock
from gaitway.analysis.choosing import entry_name, refuse_more_than, refuse_unmatched, trained_on
from gaitway.analysis.schemas import ExportRequest
from gaitway.studies.data import Held, StudyData
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import DescriptorSet, Labels
from gaitway_models.spreadsheet import csv_line, write_table

Progress = Callable[[float], None]

MAX_MATRIX_ENROLLMENTS = 5000  # 25 million cells, about 220 MB.
BLOCK = 500
FILES = {
    "sequences": ("sequences.zip", "application/zip"),
    "descriptors": ("descriptors.npz", "application/octet-stream"),
    "distances": ("distances.csv", "text/csv; charset=utf-8"),
    "participant": ("participant.zip", "application/zip"),
}
COLUMNS = ("sequence", "participant", "enrollment", "visit", "tags", "frames", "modalities", "extractor", "enrolled_at")
ABOUT_PARTICIPANT = """\
Everything that the study holds about one participant.

participant.json   The study, the consent, each enrolment with its quality, and the jobs that included the person.
audit.csv          Every recorded use of the person's data. Other people in the same entries are left out.
sequences/         The stored walks, as NumPy files: silhouettes and pose, frame by frame.
descriptors.npz    The numbers by which the study's model compares those walks.
videos/            The videos as they were sent, if the consent allows them to be kept.

Results of searches are not included: they name other people, and are deleted after 24 hours.
"""


def allowed(data: StudyData, request: ExportRequest) -> tuple[list[Held], int]:
    """The enrolments that may leave, whose people are linked to the job; and how many lack the `train` scope."""
    barred: list[Held] = []

    def keep(held: Held) -> bool:
        if bar := request.for_training and "train" not in held.participant.scopes:
            barred.append(held)
        return not bar

    chosen = data.select(request, keep)
    refuse_unmatched(request, chosen + barred)
    if barred and not chosen:
        raise GaitwayError(
            "consent_required",
            "Nobody selected has consented to training. Record the `train` scope for those who have, "
            "or export with the purpose `analysis`.",
        )
    if not chosen:
        raise GaitwayError("nothing_selected", "The study has no enrolment under a live consent.")
    return chosen, len({held.participant.id for held in barred})


def write_sequences(path: Path, data: StudyData, chosen: list[Held], progress: Progress) -> None:
    """Unpacked, it is a dataset. Sequence files are compressed already."""
    with zipfile.ZipFile(path, "w") as archive:
        for done, held in enumerate(chosen):
            archive.writestr(f"{'/'.join(entry_name(held))}.npz", data.sequence_bytes(held))
            progress(done / len(chosen))
        archive.writestr("enrollments.csv", _csv(COLUMNS, map(_row, chosen)), zipfile.ZIP_DEFLATED)


def write_descriptors(path: Path, data: StudyData, chosen: list[Held], progress: Progress) -> None:
    """As `gaitway embed` writes them. They are gathered on disk, since a large gallery's outgrow memory."""
    manifest = data.bundle.manifest
    raw = path.with_suffix(".raw")
    with raw.open("wb") as stream:  # Not through the map, where a full disk would kill the process.
        for start in range(0, len(chosen), BLOCK):
            stream.write(data.descriptors(chosen[start : start + BLOCK]).data)
            progress(0.9 * start / len(chosen))
    gathered = np.memmap(raw, np.float32, "r", shape=(len(chosen), manifest.parts, manifest.width))
    seen = sorted(trained_on(data, chosen))
    DescriptorSet(gathered, Labels.of(map(entry_name, chosen)), manifest.distance, data.bundle.id, tuple(seen)).save(
        path
    )


def write_distances(path: Path, data: StudyData, chosen: list[Held], progress: Progress) -> None:
    """A row for each enrolment, and after its three labels a column for each, in the same order."""
    refuse_more_than(MAX_MATRIX_ENROLLMENTS, chosen, "A distance matrix", "Select fewer, or export descriptors.")
    descriptors, distance = data.descriptors(chosen), data.bundle.manifest.distance
    numbers = ",%.7g" * len(chosen) + "\r\n"
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        stream.write(csv_line(["participant", "visit", "enrollment", *(held.enrollment.id for held in chosen)]))
        for start in range(0, len(chosen), BLOCK):
            rows = distance.matrix(descriptors[start : start + BLOCK], descriptors)
            for held, row in zip(chosen[start : start + BLOCK], rows, strict=True):
                labels = csv_line([held.participant.pseudonym, held.enrollment.visit, held.enrollment.id])
                stream.write(labels.removesuffix("\r\n") + numbers % tuple(row.tolist()))
            progress(start / len(chosen))


WRITERS = {"sequences": write_sequences, "descriptors": write_descriptors, "distances": write_distances}


def write_participant(path: Path, data: StudyData, pseudonym: str, progress: Progress) -> list[Held]:
    person, enrolled, jobs, entries = data.everything_about(pseudonym)
    study = data.study
    facts = {
        "pseudonym": person.pseudonym,
        "added_at": _time(person.created_at),
        "study": {"name": study.name, "purpose": study.purpose, "approval": study.approval, "ends_on": study.ends_on},
        "consent": {"reference": person.reference, "expires_on": person.expires_on, "scopes": person.scopes},
        "model": {"id": data.bundle.id, "trained_on_this_pseudonym": bool(data.trained_on([person]))},
        "enrollments": [
            dict(zip(COLUMNS, _row(held), strict=True))
            | {"sequence": f"sequences/{held.enrollment.id}.npz", "tags": held.enrollment.tags}
            | {"quality": held.enrollment.quality, "clip_options": held.enrollment.options}
            for held in enrolled
        ],
        "jobs": [
            {"id": job.id, "kind": job.kind, "status": job.status, "at": _time(job.created_at), "export": job.export}
            for job in jobs
        ],
    }
    uses = ([it.seq, it.at.isoformat(), it.holder, it.action, it.outcome, json.dumps(it.detail)] for it in entries)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("README.txt", ABOUT_PARTICIPANT)
        archive.writestr("participant.json", json.dumps(facts, indent=2, ensure_ascii=False, default=str))
        archive.writestr("audit.csv", _csv(("seq", "at", "holder", "action", "outcome", "detail"), uses))
        for done, held in enumerate(enrolled):
            archive.writestr(f"sequences/{held.enrollment.id}.npz", data.sequence_bytes(held))
            if video := data.video(held):
                _write_video(archive, held, video)
            progress(done / len(enrolled))
        if readable := [held for held in enrolled if held.enrollment.state != "unreadable"]:
            descriptors = path.with_name("descriptors.npz")
            write_descriptors(descriptors, data, readable, progress)
            archive.write(descriptors, descriptors.name)
    return enrolled


def _write_video(archive: zipfile.ZipFile, held: Held, chunks: Iterator[bytes]) -> None:
    # File names are never stored. Players go by the content, and open any container under this suffix.
    with archive.open(f"videos/{held.enrollment.id}.mp4", "w", force_zip64=True) as member:
        member.writelines(chunks)


def _row(held: Held) -> list[object]:
    it = held.enrollment
    names = ["/".join(entry_name(held)), held.participant.pseudonym, it.id, it.visit, ", ".join(it.tags)]
    return [*names, it.frames, it.modalities, it.extractor, _time(it.created_at)]


def _time(seconds: float) -> str:
    return clock.moment(seconds).isoformat(timespec="seconds")


def _csv(header: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO(newline="")
    write_table(text, header, rows)
    return text.getvalue().encode("utf-8-sig")
