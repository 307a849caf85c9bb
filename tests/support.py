"""Helpers for every test."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require(available, reason):
    """A missing server or program fails its tests in CI, and skips them elsewhere."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
