"""Reading a form as it arrives, so that a limit stops an upload early. A file's name is never looked at."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from gaitway import faults
from gaitway.api.rest.guarding import call_of
from gaitway.studies.uploads import IN_MEMORY_BYTES, Upload
from gaitway_models.errors import GaitwayError

Fields = TypeVar("Fields", bound=BaseModel)
MAX_TEXT_BYTES = 64 * 1024  # Everything but the file.


def form_schema(model: type[BaseModel], file: str, required: bool) -> dict[str, Any]:
    """For the OpenAPI document."""
    schema = model.model_json_schema()
    schema["properties"][file] = {"type": "string", "format": "binary"}
    schema["required"] = [*schema.get("required", ()), *([file] if required else ())]
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@asynccontextmanager
async def read_form(request: Request, model: type[Fields], file: str) -> AsyncIterator[tuple[Fields, Upload | None]]:
    media_type, options = parse_options_header(request.headers.get("content-type"))
    declared = max(int(request.headers.get("content-length", 0)) - MAX_TEXT_BYTES, 0)
    with ExitStack() as cleanup:
        form = _Form(file, cleanup.enter_context(Upload(call_of(request), declared)))
        try:
            if media_type == b"multipart/form-data" and b"boundary" in options:
                await form.read_multipart(request, options[b"boundary"])
            elif media_type == b"application/x-www-form-urlencoded":
                await form.read_plain(request)
            else:
                raise GaitwayError("invalid_request", "Send this request as a form: multipart/form-data.")
            fields = model.model_validate(form.values)
        except ValidationError as error:
            raise faults.invalid_fields(error) from None
        except (FormParserError, UnicodeDecodeError):
            raise GaitwayError("invalid_request", "The form is malformed, or its text is not UTF-8.") from None
        yield fields, form.upload if form.has_file else None


class _Form:
    def __init__(self, file: str, upload: Upload) -> None:
        self.values: dict[str, Any] = {}
        self.upload, self.has_file = upload, False
        self._file = file
        self._name = ""
        self._header, self._text = bytearray(), bytearray()
        self._ended = False

    async def read_plain(self, request: Request) -> None:
        async for chunk in request.stream():
            self._text += chunk
            _require_small(len(self._text))
        for name, value in parse_qsl(self._text.decode(), errors="strict"):
            self._set(name, value)

    async def read_multipart(self, request: Request, boundary: bytes) -> None:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": self._on_header_end,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )
        size = 0
        async for chunk in request.stream():
            size += len(chunk)
            if size <= IN_MEMORY_BYTES:
                parser.write(chunk)
            else:
                await asyncio.to_thread(parser.write, chunk)
            _require_small(size - self.upload.size)
        if not self._ended:
            raise FormParserError

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        header, self._header = bytes(self._header), bytearray()
        if header.lower().startswith(prefix := b"content-disposition"):
            self._name = parse_options_header(header[len(prefix) :])[1].get(b"name", b"").decode()
            if self._name == self._file:
                if self.has_file:
                    raise faults.invalid([(self._file, "send one file in a request")])
                self.has_file = True

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == self._file:
            self.upload.write(data[start:end])
        else:
            self._text += data[start:end]
            if len(self._text) > MAX_TEXT_BYTES:
                raise faults.invalid([(self._name, f"too long; only {self._file} may be a file")])

    def _on_part_end(self) -> None:
        if self._name != self._file:
            self._set(self._name, self._text.decode())
        self._name, self._text = "", bytearray()

    def _on_end(self) -> None:
        self._ended = True

    def _set(self, name: str, value: str) -> None:
        if name == "tags":
            self.values.setdefault(name, []).append(value)
        elif name in self.values:
            raise faults.invalid([(name, "give it once")])
        elif value:  # A browser sends an empty field for one that was not filled in.
            self.values[name] = value


def _require_small(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise GaitwayError("request_too_large", f"The form's text is over {MAX_TEXT_BYTES // 1024} KB.")
