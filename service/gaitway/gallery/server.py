"""Galleries on a Qdrant server, over gRPC.

A gallery is one collection, `gaitway-NAME.SHARD`, behind the alias `gaitway-NAME`. Its manifest is point 0, which
has no vectors. This uses qdrant-client's stubs: its models would check every value of every vector in Python.
"""

import secrets
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from pydantic import ValidationError
from qdrant_client import grpc as pb
from qdrant_client.conversions.conversion import grpc_to_payload, payload_to_grpc

from gaitway.gallery.base import GalleryLost, unreachable
from gaitway.gallery.projection import DATATYPES, Projection, Vector
from gaitway.gallery.sharded import ShardedGalleries
from gaitway.gallery.shards import INDEXED_FIELDS, Conditions, Manifest, Nearest, Shard, ShardGone, Stored, is_name
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError

PREFIX = "gaitway-"
MANIFEST_ID = 0
PAGE = 10_000
TIMEOUT_SECONDS = 60


class Connection:
    def __init__(self, url: str, api_key: str | None) -> None:
        try:
            address = urlsplit(url)
            target = address.netloc if address.port else f"{address.netloc}:6334"
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError(url)
        except ValueError as error:
            detail = "GAITWAY_QDRANT_URL must be Qdrant's gRPC address, such as http://qdrant:6334."
            raise GaitwayError("bad_setting", detail) from error
        options = [("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 1000)]
        if address.scheme == "https":
            self.channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
        else:
            self.channel = grpc.insecure_channel(target, options)
        self.points: Any = pb.PointsStub(self.channel)  # type: ignore[no-untyped-call]
        self.collections: Any = pb.CollectionsStub(self.channel)  # type: ignore[no-untyped-call]
        self._metadata = [("api-key", api_key)] if api_key else []

    def call(self, method: Any, request: Any) -> Any:
        try:
            return method(request, timeout=TIMEOUT_SECONDS, metadata=self._metadata)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                raise ShardGone from error
            if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                detail = "Qdrant refuses the service's key. Check GAITWAY_QDRANT_API_KEY."
                raise GaitwayError("gallery_unavailable", detail) from error
            raise unreachable() from error

    def write(self, method: Any, request: Any) -> None:
        """Only `Completed` means applied; a server that tires of waiting answers without an error."""
        request.wait = True
        if self.call(method, request).result.status != pb.UpdateStatus.Completed:
            raise unreachable()

    def shards(self) -> list[tuple[str, str]]:
        """The gallery and the shard of each collection that is ours."""
        listed = self.call(self.collections.List, pb.ListCollectionsRequest()).collections
        names = (each.name.removeprefix(PREFIX).partition(".") for each in listed if each.name.startswith(PREFIX))
        return [(gallery, shard) for gallery, _, shard in names if is_name(gallery) and shard]


class ServerGalleries(ShardedGalleries):
    def __init__(self, url: str, api_key: str | None = None) -> None:
        super().__init__()
        self._server = Connection(url, api_key)

    def _shelf(self, name: str) -> "ServerShelf":
        return ServerShelf(self._server, name)

    def names(self) -> set[str]:
        return {gallery for gallery, _ in self._server.shards()}

    def check(self) -> None:
        self._server.shards()

    def close(self) -> None:
        self._server.channel.close()


class ServerShelf:
    shard_size = sys.maxsize  # The server divides a collection itself.

    def __init__(self, server: Connection, gallery: str) -> None:
        self._server, self._gallery, self._alias = server, gallery, PREFIX + gallery
        self._fresh: str | None = None  # A shard that the alias does not name yet.

    def read(self, for_writing: bool = False) -> tuple[Manifest, list[Shard]]:
        failed = None
        while (manifest := self._manifest()) != failed:
            [(name, count)] = manifest.shards.items()
            shard = ServerShard(self._server, self._gallery, name, manifest.projection)
            with suppress(ShardGone):  # An erasure may have moved the alias in between.
                if shard.count() >= count:
                    return manifest, [shard]
            failed = manifest
        raise GalleryLost

    def new_shard(self, manifest: Manifest) -> Shard:
        server = self._server
        shard = ServerShard(server, self._gallery, secrets.token_hex(8), manifest.projection)
        vectors: dict[str, pb.VectorParams] = {
            name: pb.VectorParams(
                size=size,
                distance=pb.Distance.Euclid,
                datatype=getattr(pb.Datatype, DATATYPES[name]),
                memory=pb.Memory.Cold if name == "descriptor" else pb.Memory.Cached,
            )
            for name, size in manifest.projection.sizes.items()
        }
        request = pb.CreateCollection(
            collection_name=shard.collection,
            vectors_config=pb.VectorsConfig(params_map=pb.VectorParamsMap(map=vectors)),
            hnsw_config=pb.HnswConfigDiff(m=0, payload_m=0),  # Sketches are scanned, so no graph is built.
        )
        server.call(server.collections.Create, request)
        for field in INDEXED_FIELDS:
            index = pb.CreateFieldIndexCollection(
                collection_name=shard.collection, field_name=field, field_type=pb.FieldType.FieldTypeKeyword
            )
            server.write(server.points.CreateFieldIndex, index)
        self._store(manifest, shard.collection)  # So that every count includes it.
        self._fresh = shard.name
        return shard

    def commit(self, manifest: Manifest) -> None:
        [name] = manifest.shards
        collection = f"{self._alias}.{name}"
        self._store(manifest, collection)
        if name == self._fresh:
            # Creating an alias that exists moves it, in one step.
            switch = pb.AliasOperations(create_alias=pb.CreateAlias(collection_name=collection, alias_name=self._alias))
            self._server.call(self._server.collections.UpdateAliases, pb.ChangeAliases(actions=[switch]))
            self._fresh = None

    def prune(self, keep: Collection[str]) -> None:
        for gallery, shard in self._server.shards():
            if gallery == self._gallery and shard not in keep:
                request = pb.DeleteCollection(collection_name=f"{self._alias}.{shard}")
                self._server.call(self._server.collections.Delete, request)

    def destroy(self) -> None:
        self.prune(())  # An alias goes with its collection.

    def _store(self, manifest: Manifest, collection: str) -> None:
        point = pb.PointStruct(
            id=pb.PointId(num=MANIFEST_ID),
            vectors=pb.Vectors(vectors=pb.NamedVectors()),
            payload=payload_to_grpc({"manifest": manifest.model_dump_json()}),
        )
        self._server.write(self._server.points.Upsert, pb.UpsertPoints(collection_name=collection, points=[point]))

    def _manifest(self) -> Manifest:
        request = pb.GetPoints(collection_name=self._alias, ids=_ids([MANIFEST_ID]), with_payload=_payload(True))
        try:
            found = self._server.call(self._server.points.Get, request).result
            return Manifest.model_validate_json(found[0].payload["manifest"].string_value)
        except (ShardGone, IndexError, ValidationError) as error:
            raise GalleryLost from error


class ServerShard:
    interrupted = False  # The server's log completes every write.

    def __init__(self, server: Connection, gallery: str, name: str, projection: Projection) -> None:
        self.gallery, self.name, self.collection = gallery, name, f"{PREFIX}{gallery}.{name}"
        self._server, self._projection = server, projection

    def count(self) -> int:
        request = pb.CountPoints(collection_name=self.collection, exact=True)
        return int(self._server.call(self._server.points.Count, request).result.count) - 1

    def select(self, where: Conditions = (), among: list[int] | None = None) -> list[int]:
        request = pb.ScrollPoints(
            collection_name=self.collection, filter=_filter(where, among), limit=PAGE, with_payload=_payload(False)
        )
        ids: list[int] = []
        while True:
            page = self._server.call(self._server.points.Scroll, request)
            ids += (point.id.num for point in page.result if point.id.num != MANIFEST_ID)
            if not page.HasField("next_page_offset"):
                return ids
            request.offset.CopyFrom(page.next_page_offset)

    def nearest(self, using: Vector, query: list[float], limit: int, where: Conditions) -> Nearest:
        return self._query(using, query, limit, _filter(where, None), with_payload=False)

    def rank(self, using: Vector, query: list[float], limit: int, among: list[int]) -> Nearest:
        return self._query(using, query, limit, _filter((), among), with_payload=True)

    def fetch(self, ids: list[int]) -> list[Stored]:
        request = pb.GetPoints(
            collection_name=self.collection,
            ids=_ids(ids),
            with_payload=_payload(True),
            with_vectors=pb.WithVectorsSelector(include=pb.VectorsSelector(names=["descriptor"])),
        )
        return [
            Stored(
                point.id.num,
                grpc_to_payload(point.payload),
                _unpacked(point.vectors.vectors.vectors["descriptor"]),
            )
            for point in self._server.call(self._server.points.Get, request).result
        ]

    def insert(self, points: list[Stored]) -> None:
        vectors = self._projection.vectors(np.stack([point.descriptor for point in points]))
        request = pb.UpsertPoints(collection_name=self.collection)
        for row, point in enumerate(points):
            added = request.points.add(id=pb.PointId(num=point.id), payload=payload_to_grpc(point.payload))
            for name, array in vectors.items():
                added.vectors.vectors.vectors[name].dense.MergeFromString(_packed(array[row]))
        self._server.write(self._server.points.Upsert, request)

    def flush(self) -> None:
        """Each write was in the server's log before it returned."""

    def _query(self, using: Vector, query: list[float], limit: int, only: Any, with_payload: bool) -> Nearest:
        request = pb.QueryPoints(
            collection_name=self.collection,
            query=pb.Query(nearest=pb.VectorInput(dense=pb.DenseVector(data=query))),
            using=using,
            filter=only,
            params=pb.SearchParams(exact=True),
            limit=limit,
            with_payload=_payload(with_payload),
        )
        found = self._server.call(self._server.points.Query, request).result
        payloads = [grpc_to_payload(point.payload) for point in found] if with_payload else []
        return Nearest([point.id.num for point in found], [point.score for point in found], payloads)


def _packed(values: Descriptors) -> bytes:
    """On the wire a `DenseVector` is the same as a `BytesValue` of its floats, which is far quicker to convert."""
    return BytesValue(value=values.astype("<f4").tobytes()).SerializeToString()


def _unpacked(vector: Any) -> Descriptors:
    dense = vector.dense if vector.HasField("dense") else vector  # The protocol allows either place.
    return np.frombuffer(BytesValue.FromString(dense.SerializeToString()).value, "<f4")


def _ids(ids: list[int]) -> list[Any]:
    return [pb.PointId(num=each) for each in ids]


def _payload(wanted: bool) -> Any:
    return pb.WithPayloadSelector(enable=wanted)


def _filter(where: Conditions, among: list[int] | None) -> Any:
    must = [
        pb.Condition(field=pb.FieldCondition(key=field, match=pb.Match(keywords=pb.RepeatedStrings(strings=values))))
        for field, values in where
    ]
    if among is not None:
        must.append(pb.Condition(has_id=pb.HasIdCondition(has_id=_ids(among))))
    return pb.Filter(must=must) if must else None
