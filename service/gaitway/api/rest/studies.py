"""Routes for models, studies and participants."""

from typing import Annotated

from fastapi import Header, Request, Response

from gaitway.access import erasure
from gaitway.api import schemas
from gaitway.api.rest.common import ACCEPTED, After, Limit, erasure_answer
from gaitway.api.rest.forms import form_schema, read_form
from gaitway.api.rest.guarding import Routes, answer, run
from gaitway.api.schemas import Day, Model, ModelAdd, Page, Participant, Pseudonym, Receipt, Study
from gaitway.storage.paging import Paging
from gaitway.studies import models, participants, studies

route = Routes("studies")


@route("GET /v1/models", models.list_models, Page[Model])
async def list_models(request: Request, after: After = None, limit: Limit = 100) -> Response:
    return answer(await run(request, Paging(after, limit)))


@route("POST /v1/models", models.add_model, Model, status_code=201, openapi_extra=form_schema(ModelAdd, "bundle", True))
async def add_model(request: Request) -> Response:
    """`bundle` is a zip of the bundle's files."""
    async with read_form(request, ModelAdd, "bundle") as (fields, upload):
        return answer(await run(request, upload, fields.name), 201)


@route("POST /v1/studies", studies.create_study, Study, status_code=201)
async def create_study(request: Request, body: schemas.StudyCreate) -> Response:
    return answer(await run(request, body), 201, {"Location": f"/v1/studies/{body.name}"})


@route("GET /v1/studies", studies.list_studies, Page[Study])
async def list_studies(request: Request, after: After = None, limit: Limit = 100) -> Response:
    return answer(await run(request, Paging(after, limit)))


@route("GET S", studies.show_study, Study)
async def show_study(request: Request) -> Response:
    return answer(await run(request))


@route("PATCH S", studies.change_study, Study)
async def change_study(request: Request, body: schemas.StudyChange) -> Response:
    """A new `model` starts a job that encodes the gallery again. Searches use the old one until it ends."""
    return answer(await run(request, body))


@route("DELETE S", erasure.erase_study, Receipt, **ACCEPTED)
async def erase_study(request: Request) -> Response:
    return await erasure_answer(request, await run(request))


@route("PUT S/participants/{pseudonym}", participants.put_participant, Participant)
async def put_participant(
    request: Request,
    pseudonym: Pseudonym,
    body: schemas.ParticipantPut,
    if_none_match: Annotated[str | None, Header(description="`*` refuses to change a stored consent.")] = None,
) -> Response:
    """Record, renew or change a consent."""
    return answer(await run(request, pseudonym, body, if_none_match == "*"))


@route("GET S/participants", participants.list_participants, Page[Participant])
async def list_participants(
    request: Request, expires_before: Day | None = None, after: After = None, limit: Limit = 100
) -> Response:
    return answer(await run(request, Paging(after, limit), expires_before))


@route("GET S/participants/{pseudonym}", participants.show_participant, Participant)
async def show_participant(request: Request, pseudonym: Pseudonym) -> Response:
    return answer(await run(request, pseudonym))


@route("DELETE S/participants/{pseudonym}", erasure.withdraw, Receipt, **ACCEPTED)
async def withdraw(request: Request, pseudonym: Pseudonym) -> Response:
    """Erase everything held about a participant. The receipt comes once the bytes are gone."""
    return await erasure_answer(request, await run(request, pseudonym))
