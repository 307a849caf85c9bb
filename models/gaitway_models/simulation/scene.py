"""One filmed walk: who walks, in what, and where the camera stands. The numbers alone decide it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator, default_rng

from gaitway_models.simulation import skeleton
from gaitway_models.simulation.people import Outfit, Person
from gaitway_models.simulation.stride import Floats
from gaitway_models.simulation.surface import Tube, dress


@dataclass(frozen=True)
class Camera:
    """A pinhole that looks at the middle of the walk."""

    view: float  # Degrees: 0 sees the walker's front, 90 the side, 180 the back; negative is the other side.
    elevation: float = 6.0
    distance: float = 8.0
    roll: float = 0.0

    @classmethod
    def draw(cls, rng: Generator) -> "Camera":
        """Mostly beside the walk, as gait is best filmed, but also ahead, behind and above, as corridors allow."""
        off_side = rng.choice([rng.normal(0, 9), rng.uniform(-70, 70), rng.uniform(-90, 90)], p=[0.36, 0.42, 0.22])
        elevation = rng.uniform(12, 35) if rng.random() < 0.15 else rng.uniform(0, 14)
        return cls(rng.choice([-1, 1]) * (90 + off_side), elevation, 3.5 * 4 ** rng.random(), rng.normal(0, 1.2))

    def axes(self) -> Floats:
        """Rows: right, down and ahead."""
        view, elevation, roll = np.radians([self.view, self.elevation, self.roll])
        ahead = np.array([np.sin(view) * np.cos(elevation), -np.sin(elevation), -np.cos(view) * np.cos(elevation)])
        right = np.array([np.cos(view), 0, np.sin(view)])
        down = np.cross(ahead, right)
        return np.stack([right * np.cos(roll) + down * np.sin(roll), down * np.cos(roll) - right * np.sin(roll), ahead])

    def seen(self, points: Floats) -> Floats:
        """Metres right, down and ahead of the lens."""
        axes = self.axes()
        return np.asarray(
            (points.reshape(-1, 3) @ axes.T + ([0, 0, self.distance] - 0.9 * axes[:, 1])).reshape(points.shape)
        )

    def project(self, points: Floats) -> Floats:
        """Picture coordinates from its centre, in metres at the distance of the walk's middle."""
        seen = self.seen(points)
        return seen[..., :2] * (self.distance / seen[..., 2:])


@dataclass(frozen=True)
class Scene:
    person: Person
    skeleton: skeleton.Skeleton
    tubes: list[Tube]
    camera: Camera
    rng: Generator  # For whatever else differs between walks: light, colours and noise.

    @classmethod
    def stage(cls, person: int, walk: int, outfit: int, seconds: Floats, camera: Camera | None = None) -> "Scene":
        rng = default_rng([person, 2, walk])
        body, clothes = _person(person), Outfit.draw(default_rng([person, 1, outfit]))
        motion = skeleton.walk(body, clothes, seconds, rng)
        return cls(body, motion, dress(body, clothes, motion), camera or Camera.draw(rng), rng)


@lru_cache(maxsize=64)
def _person(number: int) -> Person:
    return Person.draw(default_rng([number, 0]))
