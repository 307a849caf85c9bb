"""Extractors turn a video of one walker into a sequence."""
