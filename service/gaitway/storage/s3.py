"""Files in an S3 bucket, for workers on other hosts. The endpoint and the keys come from the `AWS_*` variables."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import IO
from urllib.request import Request, urlopen

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from gaitway_models.errors import GaitwayError

PIECE_BYTES = 2**20
MAX_BUFFERED_BYTES = 8 * 2**20
TRANSFER_TIME = timedelta(minutes=30)
SILENCE = timedelta(seconds=60)  # After this long without a byte, the store counts as down.
PROBE = "probe"


class S3Blobs:
    def __init__(self, url: str) -> None:
        # Without keys, obstore would ask a cloud's metadata address for some.
        if not (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")):
            raise GaitwayError("bad_setting", "GAITWAY_S3_URL needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        try:
            self._store = S3Store.from_url(
                url,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "timeout": TRANSFER_TIME,
                    "read_timeout": SILENCE,
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            raise GaitwayError("bad_setting", "GAITWAY_S3_URL must look like s3://BUCKET/PREFIX.") from error
        self._erases = False

    def put(self, key: str, source: bytes | IO[bytes]) -> None:
        """Always as one request: the parts of an unfinished multipart upload would outlive an erasure unseen."""
        self._require_erasing()
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with _translated():
            if size > MAX_BUFFERED_BYTES:
                self._put_stream(key, file, size)
            else:
                self._store.put(key, file.read(), use_multipart=False)

    def get(self, key: str) -> bytes:
        with _translated():
            return bytes(self._store.get(key).bytes())

    def stream(self, key: str) -> Iterator[bytes]:
        with _translated():
            response = self._store.get(key)

        def pieces() -> Iterator[bytes]:
            with _translated():
                yield from map(bytes, response.stream(PIECE_BYTES))

        return pieces()

    @contextmanager
    def as_file(self, key: str, scratch: Path) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(dir=scratch) as file:
            file.writelines(self.stream(key))
            file.flush()
            yield Path(file.name)

    def delete(self, keys: Iterable[str]) -> None:
        remaining = iter(keys)
        while batch := list(islice(remaining, 1000)):
            with _translated():
                self._store.delete(batch)

    def list(self, prefix: str) -> Iterator[str]:
        with _translated():
            for page in self._store.list(prefix or None, chunk_size=1000):
                yield from (item["path"] for item in page)

    def check(self) -> None:
        self._require_erasing()
        next(self.list(f"{PROBE}/"), None)

    def _require_erasing(self) -> None:
        if self._erases:
            return
        try:
            with _translated():
                version = self._store.put(PROBE, b"-", use_multipart=False)["version"]
                self._store.delete(PROBE)
        except FileNotFoundError as error:
            raise GaitwayError("storage_unavailable", "The bucket in GAITWAY_S3_URL does not exist.") from error
        if version not in (None, "null"):
            detail = "The S3 bucket keeps versions, so nothing could be erased from it. Use one without versioning."
            raise GaitwayError("storage_unavailable", detail)
        self._erases = True

    def _put_stream(self, key: str, source: IO[bytes], size: int) -> None:
        """obstore would read the whole of a single request into memory."""
        url = obstore.sign(self._store, "PUT", key, TRANSFER_TIME)
        headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        pieces = iter(lambda: source.read(PIECE_BYTES), b"")
        urlopen(Request(url, pieces, headers, method="PUT"), timeout=SILENCE.seconds).close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (BaseError, OSError, HTTPException) as error:
        detail = "The S3 store cannot be used. Check that it runs, and GAITWAY_S3_URL and the AWS_* variables."
        raise GaitwayError("storage_unavailable", detail) from error
