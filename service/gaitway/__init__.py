"""Gaitway: gait retrieval for research labs."""
