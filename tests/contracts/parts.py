"""Helpers for the contract tests."""

from contextlib import contextmanager
from datetime import date

import pytest
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from gaitway.storage.tables import StudyRow
from gaitway_models.errors import GaitwayError


def forms(embedded, *stack):
    return [embedded, *(pytest.param(name, marks=pytest.mark.stack) for name in stack)]


@contextmanager
def refused(code, saying=None):
    with pytest.raises(GaitwayError, match=saying) as caught:
        yield caught
    assert caught.value.code == code


@contextmanager
def down(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


def once_reconnected(call):
    """gRPC waits up to a second before it connects again. The service repeats such a call too."""
    return Retrying(retry=retry_if_exception(_passing), stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True)(
        call
    )


def _passing(error):
    return type(error) is GaitwayError and error.code.endswith("_unavailable")


def add_study(service):
    fields = dict.fromkeys(("id", "name", "purpose", "approval", "model", "gallery"), "pilot")
    with service.records.write() as session:
        session.add(study := StudyRow(**fields, ends_on=date(2999, 12, 31)))
    return study
