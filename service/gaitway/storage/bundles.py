"""The bundles that studies may use. The service keeps its own copy, without the training subjects' names."""

import shutil
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gaitway.storage.blobs import FolderStore
from gaitway.storage.layout import model_prefix
from gaitway.storage.tables import ModelRow
from gaitway_models.bundle import MANIFEST, Bundle, Manifest
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from gaitway.service import Service


class Bundles:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._open: dict[str, Bundle] = {}
        self._lock = threading.Lock()

    def add(self, bundle: Bundle, name: str | None = None) -> ModelRow:
        service, prefix = self._service, model_prefix(bundle.id)
        manifest = bundle.manifest.model_copy(update={"training_subjects": ()})
        stored = set(service.blobs.list(prefix))
        for member in (member for member in manifest.checksums if prefix + member not in stored):
            with (bundle.path / member).open("rb") as file:
                service.blobs.put(prefix + member, file)
        if prefix + MANIFEST not in stored:
            service.blobs.put(prefix + MANIFEST, manifest.model_dump_json(indent=2).encode())
        with service.records.write() as session:
            if name and session.scalar(select(ModelRow.id).where(ModelRow.name == name, ModelRow.id != bundle.id)):
                raise GaitwayError("already_exists", "Another model has this name. Choose a new one.")
            row = session.get(ModelRow, bundle.id) or ModelRow(id=bundle.id, subjects=[])
            row.name, row.manifest = name or row.name, manifest.model_dump(mode="json")
            row.subjects = sorted({*row.subjects, *map(self.subject_hash, bundle.manifest.training_subjects)})
            session.add(row)
        return row

    def find(self, session: Session, id_or_name: str) -> ModelRow:
        row = session.scalar(select(ModelRow).where(or_(ModelRow.id == id_or_name, ModelRow.name == id_or_name)))
        if row is None:
            raise GaitwayError(
                "unknown_model",
                "There is no such model. `gaitway study models` lists them, and `gaitway model add` adds one.",
            )
        return row

    def get(self, model_id: str) -> Bundle:
        if model_id not in self._open:
            with self._lock:
                if model_id not in self._open:
                    self._open[model_id] = Bundle.open(self._folder(model_id))
        return self._open[model_id]

    def subject_hash(self, name: str) -> str:
        return self._service.keyed_hash("subject", name)

    def _folder(self, model_id: str) -> Path:
        blobs, prefix = self._service.blobs, model_prefix(model_id)
        if isinstance(blobs, FolderStore):
            return blobs.root / prefix
        folder = Path(tempfile.mkdtemp(dir=self._service.scratch, prefix="model-"))
        self._service.closing.callback(shutil.rmtree, folder, ignore_errors=True)
        manifest = blobs.get(prefix + MANIFEST)
        for member in (MANIFEST, *Manifest.model_validate_json(manifest).checksums):
            with (folder / member).open("wb") as file:
                file.writelines(blobs.stream(prefix + member))
        return folder
