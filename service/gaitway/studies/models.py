"""The bundles that studies may choose."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from sqlalchemy import select

from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Model, Page
from gaitway.service import Service
from gaitway.settings import MEGABYTE
from gaitway.storage.paging import Paging
from gaitway.storage.tables import ModelRow
from gaitway.studies.clips import require_extractable
from gaitway.studies.uploads import Upload
from gaitway_models.bundle import FILES, Bundle, Manifest, bad_bundle
from gaitway_models.errors import GaitwayError


def _view(service: Service, row: ModelRow) -> Model:
    manifest = Manifest.model_validate(row.manifest)
    try:
        require_extractable(service, manifest.inputs)
        takes_video = True
    except GaitwayError:
        takes_video = False
    return Model(
        **{name: getattr(manifest, name) for name in ("network", "parts", "width", "terms", "accuracy")},
        id=row.id,
        name=row.name,
        default=row.id == service.default_model,
        inputs=manifest.inputs.model_dump(mode="json"),
        metric=manifest.distance.metric,
        takes_video=takes_video,
    )


@use_case("model.list", "researcher")
def list_models(call: Call, paging: Paging) -> Page[Model]:
    with call.service.records.read() as session:
        rows, cursor = paging.fetch(session, select(ModelRow), ModelRow.id)
    return Page(items=[_view(call.service, row) for row in rows], next=cursor)


@use_case("model.add", "admin")
def add_model(call: Call, upload: Upload | None, name: str | None = None) -> Model:
    service = call.service
    if upload is None:
        raise GaitwayError("invalid_request", "bundle: send the bundle's files as a zip.")
    with tempfile.TemporaryDirectory(dir=service.scratch, prefix="bundle-") as folder:
        _unpack(service, upload, Path(folder))
        row = service.bundles.add(Bundle.open(folder), name)
    with call.write() as session:
        call.audit(session, model=row.id)
    return _view(service, row)


def _unpack(service: Service, upload: Upload, folder: Path) -> None:
    """Only a bundle's own files, by their last name, so that the zip chooses no path."""
    try:
        with zipfile.ZipFile(upload.file) as archive:
            members = {name: each for each in archive.infolist() if (name := Path(each.filename).name) in FILES}
            size = sum(member.file_size for member in members.values())
            if size > (limit := service.settings.max_upload_mb) * MEGABYTE:
                raise GaitwayError("request_too_large", f"The bundle unpacks to over {limit:,} MB.")
            service.require_space(2 * size)
            for name, member in members.items():
                with archive.open(member) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise bad_bundle("This is not a readable zip. Add the folder with gaitway model add.") from error
