"""What enrolments, searches and verifications share: taking a clip in, and turning it into a sequence."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gaitway.access.guard import Call
from gaitway.api.schemas import ClipOptions
from gaitway.jobs.work import Work
from gaitway.service import Service
from gaitway.settings import MEGABYTE
from gaitway.studies.uploads import Upload
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import MODALITIES, VERSIONS, ExtractOptions, Limits, Target
from gaitway_models.preprocessing import InputSpec
from gaitway_models.sequence import MIN_SENT_FRAMES, Sequence

OPTIONS = set(ClipOptions.model_fields)


@dataclass(frozen=True)
class Walk:
    sequence: Sequence
    quality: dict[str, Any]


def require_extractable(service: Service, inputs: InputSpec) -> None:
    """`model_mismatch`, unless this service's extractor gives what the model reads."""
    name = service.settings.extractor
    inputs.check(MODALITIES[name], VERSIONS[name], inputs.silhouette_size)


def check_clip(call: Call, request: ClipOptions, upload: Upload | None) -> dict[str, Any] | None:
    """Refuse what shows at once. Returns the target and interval of a video, and None for anything else."""
    service, options = call.service, request.model_dump(include=OPTIONS)
    if upload is not None:
        if not upload.size:
            raise GaitwayError("unreadable_clip", "The clip is empty. Send the video or sequence file itself.")
        service.require_space(upload.size)
    if upload is None or upload.lane == "sequence":
        if any(value is not None for value in options.values()):
            raise GaitwayError("invalid_request", "target, start and end apply only to a video. Leave them out.")
        return None
    ExtractOptions(
        target=Target.parse(request.target) if request.target else None, start=request.start, end=request.end
    )
    if service.settings.video_workers:  # Otherwise only the workers know their extractor.
        require_extractable(service, service.bundles.get(call.study.model).manifest.inputs)
    return options


def read_upload(work: Work, model: str) -> Walk:
    service, key = work.service, work.job.upload_key or ""
    try:
        if work.job.lane == "video":
            return extract(work, key, model, work.params["options"], lambda share: work.progress(0.95 * share))
        with work.stage("read"), work.upload() as source:
            limit = service.settings.max_sequence_mb * MEGABYTE
            sequence = Sequence.load(source, min_frames=MIN_SENT_FRAMES, max_bytes=limit)
    except FileNotFoundError:
        raise GaitwayError("unreadable_clip", "The upload is no longer stored. Send the clip again.") from None
    seconds = sequence.fps and round(len(sequence) / sequence.fps, 2)
    return Walk(sequence, {"frames_used": len(sequence), "frames_dropped": 0, "seconds": seconds})


def extract(work: Work, key: str, model: str, options: dict[str, Any], progress: Callable[[float], None]) -> Walk:
    settings, inputs = work.service.settings, work.service.bundles.get(model).manifest.inputs
    require_extractable(work.service, inputs)
    limits = Limits(settings.max_clip_seconds, settings.max_clip_pixels)
    with work.stage("extract"), work.file(key) as path:
        made = work.extractor.extract(path, ExtractOptions.for_model(inputs, **options, limits=limits), progress)
    return Walk(made.sequence, made.quality.model_dump(mode="json"))


def encode(work: Work, model: str, sequence: Sequence) -> Descriptors:
    with work.stage("encode"):
        descriptor: Descriptors = work.service.inference.encode(work.service.bundles.get(model), [sequence])[0]
    return descriptor


def store_sequence(service: Service, key: str, sequence: Sequence) -> None:
    packed = io.BytesIO()
    sequence.save(packed)
    service.blobs.put(key, packed)


def stored_sequence(service: Service, key: str) -> Sequence:
    """The limits were applied when it came in."""
    return Sequence.load(io.BytesIO(service.blobs.get(key)), max_bytes=2**40)


def columns_of(walk: Walk) -> dict[str, Any]:
    """What an enrolment's record says about its frames."""
    sequence = walk.sequence
    return {
        "digest": sequence.digest(),
        "frames": len(sequence),
        "modalities": " ".join(sequence.arrays),
        "silhouette_size": None if sequence.silhouettes is None else sequence.silhouettes.shape[1],
        "extractor": sequence.extractor,
        "quality": walk.quality,
    }


def mixing_warnings(extractor: str | None, in_gallery: frozenset[str]) -> list[str]:
    versions = sorted({*in_gallery, *([extractor] if extractor else [])})
    if len(versions) < 2:
        return []
    return [
        f"This clip and the gallery come from different extractors ({', '.join(versions)}), whose distances are "
        "not comparable. A steward can extract the retained videos again."
    ]
