"""Simulated walkers, as video or as sequences. A number names a person, and always gives the same one."""

from gaitway_models.simulation.sequences import simulate_sequence
from gaitway_models.simulation.video import write_video

__all__ = ["simulate_sequence", "write_video"]
