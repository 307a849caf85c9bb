"""The client's entry point: what belongs to the whole service."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Self

import httpx

from gaitway.api.schemas import Key, Model, Study
from gaitway.client.access import KeysAndAudit
from gaitway.client.connection import Connection, given
from gaitway.client.errors import RequestError
from gaitway.client.study import StudyClient

DEFAULT_URL = "http://127.0.0.1:8000"


class Client(KeysAndAudit):
    """A Gaitway service. `url` and `key` default to GAITWAY_URL and GAITWAY_KEY.

    `timeout` bounds each silence on the network, and `patience` the pauses between the retries of one request, both in
    seconds. Its own keys are the admins', and its audit trail covers every study. It may be shared by threads.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        patience: float = 120,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("GAITWAY_URL") or DEFAULT_URL
        key = os.environ.get("GAITWAY_KEY", "") if key is None else key
        super().__init__(Connection(url.strip(), key.strip(), timeout, patience, transport), "/v1")

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def url(self) -> str:
        return self._connection.url

    def me(self) -> Key:
        """The key in use, with its role and study."""
        return self._connection.call(Key, "GET", "/v1/me")

    def study(self, name: str | None = None) -> StudyClient:
        """Without a name: the key's own study or, for an admin, the only one."""
        name = self.me().study if name is None else name
        if name is None:
            names = [study.name for study in self.studies()]
            if not names:
                raise RequestError("invalid_request", "There is no study yet. Create one with `gaitway study create`.")
            if len(names) > 1:
                listed = ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")
                raise RequestError("invalid_request", f"Name the study (--study or GAITWAY_STUDY): {listed}.")
            name = names[0]
        return StudyClient(self._connection, name)

    def studies(self) -> Iterator[Study]:
        return self._connection.pages(Study, "/v1/studies")

    def create_study(
        self,
        name: str,
        *,
        purpose: str,
        approval: str,
        ends_on: date | str,
        accept_terms: bool,
        model: str | None = None,
    ) -> StudyClient:
        """The terms: research only, on people who consent."""
        body = given(
            name=name, purpose=purpose, approval=approval, ends_on=ends_on, accept_terms=accept_terms, model=model
        )
        return self.study(self._connection.call(Study, "POST", "/v1/studies", json=body).name)

    def models(self) -> Iterator[Model]:
        return self._connection.pages(Model, "/v1/models")

    def add_model(self, bundle: Path | str, name: str | None = None) -> Model:
        """Make the bundle in this folder available to studies."""
        from gaitway_models.bundle import Bundle

        with tempfile.TemporaryFile() as packed:
            with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
                for file in Bundle.open(Path(bundle)).files:
                    archive.write(file, file.name)
            form = {"data": given(name=name), "files": {"bundle": ("bundle.zip", packed)}}
            return self._connection.call(Model, "POST", "/v1/models", **form)
