"""The error that users see: a stable code, and a detail that says what to do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class GaitwayError(Exception):
    """A fault that the user can act on. `context` holds JSON values, such as the boxes of several walkers."""

    def __init__(self, code: str, detail: str, context: dict[str, Any] | None = None) -> None:
        super().__init__(code, detail, context)  # All of them, so that it crosses between processes.
        self.code = code
        self.detail = detail
        self.context = context or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise GaitwayError(
            "missing_extra",
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f'Run: {sys.executable} -m pip install "gaitway[{extra}]"',
        ) from error
