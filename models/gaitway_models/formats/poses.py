"""Find MHR and SMPL values in what MHRGait and ROMP write."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError
from gaitway_models.sequence import FRAME_SHAPES, Modality

# For each run of values in order: the names that it goes by, and its width.
_MHR = (
    (("global_rot",), 3),
    (("body_pose_params",), 133),
    (("hand_pose_params",), 108),
    (("scale_params",), 28),
    (("shape_params",), 45),
    (("expr_params",), 72),
)
_SMPL = ((("cam",), 3), (("poses", "smpl_thetas"), 72), (("betas", "smpl_betas"), 10))
_POSES: tuple[Modality, ...] = ("mhr", "smpl")


def find_pose(content: Any) -> tuple[Modality, NDArray[Any]] | None:
    """The values of a sequence (T x width) or of one frame (width), if `content` holds pose."""
    if isinstance(content, np.ndarray):
        for name in _POSES:
            (width,) = FRAME_SHAPES[name][0]
            if content.shape[-1:] == (width,) and content.shape[1:-1] in ((), (1,)):
                return name, content[:, 0] if content.ndim == 3 else content
    elif isinstance(content, dict):
        if "results" in content:  # ROMP's file for one frame. As in Gait3D, its first person counts.
            people = [person for person in np.ravel(content["results"]) if isinstance(person, dict)]
            if not people:
                raise GaitwayError("bad_pose", "ROMP found nobody in this frame")
            return "smpl", np.atleast_2d(_joined(people[0], _SMPL))[0]
        if "body_pose_params" in content:
            return "mhr", _joined(content, _MHR)
        if "cam" in content:
            return "smpl", _joined(content, _SMPL)
    return None


def _joined(values: dict[Any, Any], layout: tuple[tuple[tuple[str, ...], int], ...]) -> NDArray[np.float32]:
    runs = []
    for names, width in layout:
        try:
            run = np.asarray(next(values[name] for name in names if name in values), np.float32)
            runs.append(run.reshape(*run.shape[: run.ndim > 1], width))
        except (StopIteration, TypeError, ValueError) as error:
            raise GaitwayError("bad_pose", f"the pose has no {names[0]} of {width} numbers a frame") from error
    if len({run.shape[:-1] for run in runs}) > 1:
        raise GaitwayError("bad_pose", "the pose's arrays differ in their number of frames")
    return np.concatenate(runs, axis=-1)
