"""Routes for keys and the audit trail, each for a study and for the whole service."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from gaitway.access import audit, keys
from gaitway.api.rest.common import After, Limit
from gaitway.api.rest.guarding import Routes, answer, run
from gaitway.api.schemas import AuditEntry, AuditHead, AuditVerdict, Key, KeyCreate, Name, NewKey, Page, Pseudonym
from gaitway.storage.paging import Paging

route = Routes("access")


@route("GET /v1/me", keys.who_am_i, Key)
async def who_am_i(request: Request) -> Response:
    return answer(await run(request))


@route("POST /v1/keys", keys.create_admin_key, NewKey, status_code=201)
@route("POST S/keys", keys.create_key, NewKey, status_code=201)
async def create_key(request: Request, body: KeyCreate) -> Response:
    return answer(await run(request, body), 201)


@route("GET /v1/keys", keys.list_admin_keys, Page[Key])
@route("GET S/keys", keys.list_keys, Page[Key])
async def list_keys(request: Request, after: After = None, limit: Limit = 100) -> Response:
    return answer(await run(request, Paging(after, limit)))


@route("DELETE /v1/keys/{id}", keys.revoke_admin_key, Key)
@route("DELETE S/keys/{id}", keys.revoke_key, Key)
async def revoke_key(request: Request, id: Name) -> Response:
    return answer(await run(request, id))


@route("GET /v1/audit", audit.list_all_entries, Page[AuditEntry])
@route("GET S/audit", audit.list_entries, Page[AuditEntry])
async def list_entries(
    request: Request,
    participant: Pseudonym | None = None,
    action: Name | None = None,
    newest_first: bool = False,
    after: Annotated[int | None, Query(ge=0, lt=2**53, description="The `next` of the page before.")] = None,
    limit: Limit = 100,
) -> Response:
    return answer(await run(request, Paging(after, limit), participant, action, newest_first))


@route("GET /v1/audit/head", audit.show_service_head, AuditHead)
@route("GET S/audit/head", audit.show_head, AuditHead)
async def show_head(request: Request) -> Response:
    return answer(await run(request))


@route("GET /v1/audit/verify", audit.verify_service_chain, AuditVerdict)
@route("GET S/audit/verify", audit.verify_chain, AuditVerdict)
async def verify_chain(
    request: Request,
    head: Annotated[str | None, Query(pattern=r"^[0-9]{1,15}:[0-9a-f]{64}$", description="An earlier head.")] = None,
) -> Response:
    return answer(await run(request, head))


@route("GET /v1/audit/export", audit.export_all_entries, response_class=StreamingResponse)
@route("GET S/audit/export", audit.export_entries, response_class=StreamingResponse)
async def export_entries(request: Request) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return StreamingResponse(await run(request), headers=headers, media_type="text/csv")
