"""The parts of one process, chosen by the settings. Each is opened when it is first needed."""

import hmac
import secrets
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Self

from pydantic import SecretStr
from sqlalchemy import select
from sqlalchemy.orm import Session

from gaitway import faults
from gaitway.access.limits import RateLimits
from gaitway.gallery.base import Galleries
from gaitway.inference.base import Inference
from gaitway.jobs.waking import LocalWaker, Waker
from gaitway.jobs.watch import JobWatch
from gaitway.metrics import Metrics
from gaitway.settings import MEGABYTE, Settings
from gaitway.storage.blobs import BlobStore, FolderStore
from gaitway.storage.bundles import Bundles
from gaitway.storage.ledger import Ledger
from gaitway.storage.locks import Locks
from gaitway.storage.records import Records, open_engine
from gaitway.storage.tables import Fact
from gaitway.studies.census import Census
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.errors import needs_extra


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def set_fact(session: Session, name: str, value: str) -> None:
    session.merge(Fact(name=name, value=value))


def get_fact(session: Session, name: str) -> str | None:
    return session.scalar(select(Fact.value).where(Fact.name == name))


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closing = ExitStack()
        data = settings.data.resolve()
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch = data / "scratch"
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        url = _reveal(settings.database_url)
        with needs_extra("stack"):
            self.records = Records(url, data)
        self.closing.callback(self.records.engine.dispose)
        self.locks = Locks(None if self.records.is_sqlite else open_engine(url, data), data / "locks")
        self.closing.callback(self.locks.close)
        self.alone = settings.qdrant_url is None  # Qdrant Edge admits one process.
        self.bundles = Bundles(self)
        self.metrics = Metrics(self.records)
        self.watch = JobWatch(self.records, poll_seconds=1 if self.alone else 0.025)
        self.closing.callback(self.watch.close)
        self.at_once = threading.Semaphore(settings.sequence_workers)
        self.sweep_soon = threading.Event()
        self.censuses: dict[str, Census] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.close()

    def prepare_records(self) -> None:
        """Create or migrate them. Safe beside a running service."""
        self.records.migrate()
        with self.records.write() as session:
            if get_fact(session, "id") is None:
                set_fact(session, "id", secrets.token_hex(8))
                set_fact(session, "secret", secrets.token_hex(32))

    def prepare_ledger(self) -> None:
        ledger = self.ledger
        with self.records.write() as session:
            origin = ledger.origin()
            if origin is None:
                if get_fact(session, "ledger"):
                    faults.log.warning("The ledger is missing, so a new one begins. Make a new backup now.")
                ledger.begin(origin := secrets.token_hex(8))
            set_fact(session, "ledger", origin)

    def fact(self, name: str) -> str:
        with self.records.read() as session:
            return session.get_one(Fact, name).value

    @cached_property
    def _secret(self) -> bytes:
        return bytes.fromhex(self.fact("secret"))

    def adopt_identity(self, session: Session) -> None:
        """Take the secret and the ledger from records that are still being restored."""
        self._secret = bytes.fromhex(session.get_one(Fact, "secret").value)
        self.ledger = self.ledger_of(session.get_one(Fact, "id").value)

    def keyed_hash(self, *parts: str) -> str:
        """The first part says what is hashed, so that hashes of different things never meet."""
        return hmac.digest(self._secret, "\0".join(parts).encode(errors="surrogatepass"), "sha256")[:16].hex()

    @cached_property
    def default_model(self) -> str:
        """The service keeps a copy, so a study outlives a release that ships another default."""
        return self.bundles.add(Bundle.open(self.settings.model or DEFAULT_BUNDLE)).id

    @cached_property
    def blobs(self) -> BlobStore:
        if not self.settings.s3_url:
            return FolderStore(self.scratch.with_name("files"))
        with needs_extra("stack"):
            from gaitway.storage.s3 import S3Blobs
        return S3Blobs(self.settings.s3_url)

    def ledger_of(self, service_id: str) -> Ledger:
        if self.settings.s3_url and not self.settings.ledger:
            return Ledger(self.blobs, f"ledger/{service_id}/")
        return Ledger(FolderStore(self.settings.ledger or self.scratch.with_name("ledger")), f"{service_id}/")

    @cached_property
    def ledger(self) -> Ledger:
        return self.ledger_of(self.fact("id"))

    @cached_property
    def galleries(self) -> Galleries:
        galleries: Galleries
        if self.settings.qdrant_url:
            with needs_extra("stack"):
                from gaitway.gallery.server import ServerGalleries
            galleries = ServerGalleries(self.settings.qdrant_url, _reveal(self.settings.qdrant_api_key))
        else:
            from gaitway.gallery.edge import EdgeGalleries

            galleries = EdgeGalleries(self.scratch.with_name("galleries"))
        self.closing.callback(galleries.close)
        return galleries

    @cached_property
    def inference(self) -> Inference:
        inference: Inference
        if self.settings.triton_url:
            with needs_extra("stack"):
                from gaitway.inference.triton import TritonInference
            inference = TritonInference(self.settings.triton_url)
        else:
            from gaitway.inference.local import LocalInference

            inference = LocalInference(self.settings.encoder_device, self.settings.encoder_threads)
        self.closing.callback(inference.close)
        return inference

    @cached_property
    def waker(self) -> Waker:
        waker: Waker = LocalWaker()
        if url := _reveal(self.settings.redis_url):
            with needs_extra("stack"):
                from gaitway.jobs.redis import RedisWaker
            waker = RedisWaker(url)
        self.closing.callback(waker.close)
        return waker

    @cached_property
    def rates(self) -> RateLimits:
        return RateLimits(self.settings)

    def require_space(self, size: int = 0) -> None:
        """Refuse early, so that the records and erasures always have room."""
        if shutil.disk_usage(self.scratch).free < size + self.settings.min_free_mb * MEGABYTE:
            raise faults.disk_full()

    def check_parts(self) -> dict[str, bool]:
        working = {}
        for part, check in self.checks().items():
            try:
                check()
                working[part] = True
            except Exception:
                working[part] = False
            self.metrics.part_up.labels(part).set(working[part])
        return working

    @staticmethod
    def is_ready(parts: dict[str, bool]) -> bool:
        """Without the queue, jobs only start later."""
        return all(up for part, up in parts.items() if part != "queue")

    def checks(self) -> dict[str, Callable[[], object]]:
        """By part, a call that raises unless the part works."""
        return {
            "records": self.records.revision,
            "files": lambda: self.blobs.check(),
            "gallery": lambda: self.galleries.check(),
            "encoder": lambda: self.inference.check(),
            "queue": lambda: self.waker.check(),
        }
