"""A stand-in for Qdrant's gRPC server, for tests only: `python qdrant_stand_in.py HOST:PORT FOLDER API_KEY`.

It fills qdrant-client's servicer classes, and keeps each collection in Qdrant's own engine (Edge), so filters, vector
types and the bytes on disk are the real ones. It refuses any field that it does not know, and is at least as strict as
the server where docs/search.md lists an assumption. It cannot show that the server behaves so.
"""

import json
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import qdrant_edge as edge
from qdrant_client import grpc as pb
from qdrant_client.conversions.conversion import grpc_to_payload, payload_to_grpc

MAX_REQUEST_BYTES = 32 * 2**20
DEFAULT_LIMIT = 10
Code = grpc.StatusCode


class Refusal(Exception):
    """With a status code and a message."""


def only(message, *known):
    if unknown := {field.name for field, _ in message.ListFields()} - set(known):
        raise Refusal(Code.UNIMPLEMENTED, f"The stand-in does not know {sorted(unknown)} of {type(message).__name__}")
    return message


class Store:
    def __init__(self, folder, api_key):
        self.folder, self.api_key, self.lock = folder, api_key, threading.Lock()
        self._catalog = folder / "catalog.json"
        saved = json.loads(self._catalog.read_text()) if self._catalog.exists() else {"collections": [], "aliases": {}}
        self.aliases = saved["aliases"]
        self.collections = {name: edge.EdgeShard.load(str(folder / name)) for name in saved["collections"]}
        for stray in [path for path in folder.glob("*/") if path.name not in self.collections]:
            shutil.rmtree(stray)

    def save(self):
        draft = self._catalog.with_suffix(".draft")
        draft.write_text(json.dumps({"collections": list(self.collections), "aliases": self.aliases}))
        draft.replace(self._catalog)

    def find(self, request):
        name = self.aliases.get(request.collection_name, request.collection_name)
        if name not in self.collections:
            raise Refusal(Code.NOT_FOUND, f"Not found: Collection `{name}` doesn't exist!")
        return self.collections[name]

    def update(self, request, operation):
        """Without `wait`, a write is only acknowledged. Here it is then never applied."""
        shard = self.find(request)
        if not request.wait:
            return pb.PointsOperationResponse(result=pb.UpdateResult(status=pb.UpdateStatus.Acknowledged))
        shard.update(operation)
        shard.flush()
        return pb.PointsOperationResponse(result=pb.UpdateResult(status=pb.UpdateStatus.Completed))


def call(*fields):
    """A method that needs the key, and takes these fields."""

    def decorate(method):
        def handle(self, request, context):
            try:
                if dict(context.invocation_metadata()).get("api-key") != self.store.api_key:
                    raise Refusal(Code.UNAUTHENTICATED, "Invalid API key or JWT")
                with self.store.lock:
                    return method(self, only(request, "collection_name", *fields))
            except Refusal as refusal:
                return context.abort(*refusal.args)

        return handle

    return decorate


class Collections(pb.CollectionsServicer):
    def __init__(self, store):
        self.store = store

    @call()
    def List(self, request):
        return pb.ListCollectionsResponse(collections=[{"name": name} for name in self.store.collections])

    @call("vectors_config", "hnsw_config")
    def Create(self, request):
        name = request.collection_name
        if not re.fullmatch(r'[^<>:"/\\|?*\x00\x1f]{1,255}', name):
            raise Refusal(Code.INVALID_ARGUMENT, "Bad collection name")
        if name in self.store.collections or name in self.store.aliases:
            raise Refusal(Code.ALREADY_EXISTS, f"Collection `{name}` already exists!")
        vectors = {
            vector: edge.EdgeVectorParams(
                only(params, "size", "distance", "datatype", "memory").size,
                getattr(edge.Distance, pb.Distance.Name(params.distance)),
                datatype=getattr(edge.VectorStorageDatatype, pb.Datatype.Name(params.datatype)),
                memory=getattr(edge.Memory, pb.Memory.Name(params.memory)),
            )
            for vector, params in request.vectors_config.params_map.map.items()
        }
        folder = self.store.folder / name
        folder.mkdir()
        config = edge.EdgeConfig(vectors, max_search_threads=1)
        self.store.collections[name] = edge.EdgeShard.create(str(folder), config)
        self.store.save()
        return pb.CollectionOperationResponse(result=True)

    @call()
    def Delete(self, request):
        store, name = self.store, request.collection_name
        if shard := store.collections.pop(name, None):
            store.aliases = {alias: target for alias, target in store.aliases.items() if target != name}
            store.save()
            shard.close()
            shutil.rmtree(store.folder / name)
        return pb.CollectionOperationResponse(result=shard is not None)

    @call("actions")
    def UpdateAliases(self, request):
        for action in request.actions:
            create = only(action, "create_alias").create_alias
            if create.collection_name not in self.store.collections:
                raise Refusal(Code.NOT_FOUND, f"Collection `{create.collection_name}` doesn't exist!")
            self.store.aliases[create.alias_name] = create.collection_name
        self.store.save()
        return pb.CollectionOperationResponse(result=True)


class Points(pb.PointsServicer):
    def __init__(self, store):
        self.store = store

    @call("wait", "field_name", "field_type")
    def CreateFieldIndex(self, request):
        kind = getattr(edge.PayloadSchemaType, pb.FieldType.Name(request.field_type).removeprefix("FieldType"))
        return self.store.update(request, edge.UpdateOperation.create_field_index(request.field_name, kind))

    @call("wait", "points")
    def Upsert(self, request):
        if not all(point.vectors.HasField("vectors") for point in request.points):
            raise Refusal(Code.INVALID_ARGUMENT, "Expected some vectors")
        points = [
            edge.Point(
                point.id.num,
                {name: list(only(each, "dense").dense.data) for name, each in point.vectors.vectors.vectors.items()},
                grpc_to_payload(point.payload),
            )
            for point in request.points
        ]
        return self.store.update(request, edge.UpdateOperation.upsert_points(points))

    @call("exact")
    def Count(self, request):
        return pb.CountResponse(result={"count": self.store.find(request).count(edge.CountRequest(request.exact))})

    @call("ids", "with_payload", "with_vectors")
    def Get(self, request):
        names = list(request.with_vectors.include.names)
        ids = [each.num for each in request.ids]
        records = self.store.find(request).retrieve(ids, request.with_payload.enable, names or False)
        response = pb.GetResponse()
        for record in reversed(records):  # No order is promised.
            point = response.result.add(id={"num": record.id}, payload=payload_to_grpc(record.payload or {}))
            for name in names:
                vector = point.vectors.vectors.vectors[name]
                (vector.dense if record.id % 2 else vector).data.extend(record.vector[name])  # Releases differ.
        return response

    @call("filter", "limit", "offset", "with_payload")
    def Scroll(self, request):
        offset = request.offset.num if request.HasField("offset") else None
        scroll = edge.ScrollRequest(offset, request.limit or DEFAULT_LIMIT, as_filter(request), False, False)
        records, following = self.store.find(request).scroll(scroll)
        return pb.ScrollResponse(
            result=[{"id": {"num": record.id}} for record in records],
            next_page_offset=None if following is None else {"num": following},
        )

    @call("query", "using", "filter", "params", "limit", "with_payload")
    def Query(self, request):
        query = edge.QueryRequest(
            request.limit or DEFAULT_LIMIT,
            query=edge.Query.Nearest(list(only(request.query, "nearest").nearest.dense.data), using=request.using),
            filter=as_filter(request),
            with_payload=request.with_payload.enable,
        )
        response = pb.QueryResponse()
        for each in self.store.find(request).query(query):
            response.result.add(id={"num": each.id}, score=each.score, payload=payload_to_grpc(each.payload or {}))
        return response


def as_filter(request):
    must = [
        edge.HasIdCondition({each.num for each in condition.has_id.has_id})
        if only(condition, "has_id", "field").HasField("has_id")
        else edge.FieldCondition(
            condition.field.key, match=edge.MatchAny(list(only(condition.field.match, "keywords").keywords.strings))
        )
        for condition in only(request.filter, "must").must
    ]
    return edge.Filter(must=must) if must else None


def serve(address, folder, api_key):
    store = Store(Path(folder), api_key)
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES)])
    pb.add_CollectionsServicer_to_server(Collections(store), server)
    pb.add_PointsServicer_to_server(Points(store), server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(*sys.argv[1:])
