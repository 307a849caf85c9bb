"""Readers of the files that other gait software writes."""
