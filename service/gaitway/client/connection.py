"""HTTP for the client: the key, safe retries, pages, downloads, and problem documents as exceptions."""

import datetime
import ssl
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential_jitter

from gaitway.api.schemas import MAX_PAGE, Page, Problem
from gaitway.client.errors import AccessError, ApiError, RequestError, UnavailableError, error_for

Answer = TypeVar("Answer", bound=BaseModel)

LOOPBACK = ("127.0.0.1", "localhost", "::1")
FIRST_CONTACT_ATTEMPTS = 3
# The service turned these away, or never got them, so any request may be sent again.
TURNED_AWAY = (429, 503)
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
# After these it is unknown whether the request took effect.
GATEWAY_FAULTS = (502, 504)
BROKEN_OFF = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)

_backoff = wait_exponential_jitter(multiplier=0.1, max=5, jitter=0.1)


def segment(name: str) -> str:
    """A name as one step of a path. `..` would otherwise turn a withdrawal into the deletion of the study."""
    if name in ("", ".", "..") or "/" in name:
        raise RequestError("invalid_request", f"{name!r} is not a valid name or id.")
    return quote(name, safe="")


def given(**fields: object) -> dict[str, Any]:
    """The fields that have a value, as JSON values."""
    return {
        name: value.isoformat() if isinstance(value, datetime.date) else value
        for name, value in fields.items()
        if value is not None
    }


class Connection:
    """May be shared by threads."""

    def __init__(
        self, url: str, key: str, timeout: float, patience: float, transport: httpx.BaseTransport | None
    ) -> None:
        address = _address(url)
        if not (key.isascii() and key.isprintable()):
            raise AccessError("unauthorized", "The key holds characters that no key has. Copy it again.")
        self.url = str(address).rstrip("/")
        self._patience = patience
        self._has_key = bool(key)
        self._has_answered = False
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            # Loading the certificate authorities takes a tenth of a second, and plain HTTP needs none.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=address.host not in LOOPBACK,  # A campus proxy must not be sent a local service's key.
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def call(self, answer: type[Answer], method: str, path: str, **request: Any) -> Answer:
        return self.parse(answer, self.send(method, path, **request))

    def pages(self, item: type[Answer], path: str, **filters: object) -> Iterator[Answer]:
        """Every item, fetched a page at a time as they are asked for."""
        after = None
        while True:
            params = given(limit=MAX_PAGE, after=after, **filters)
            page = self.call(Page[item], "GET", path, params=params)  # type: ignore[valid-type]
            yield from page.items
            if (after := page.next) is None:
                return

    def download(self, path: str, out: Path | str) -> Path:
        """The file appears only when it is whole, and only its owner may read it."""
        out = Path(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".gaitway-") as folder:
            partial = Path(folder) / "download"
            partial.touch(mode=0o600)
            self.send("GET", path, into=partial)
            partial.replace(out)
        return out

    def submit(self, path: str, wait: float, idempotency_key: str | None, **request: Any) -> httpx.Response:
        """Start a job. Every attempt carries the same Idempotency-Key, so it starts once."""
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return self.send("POST", path, wait=wait, headers=headers, **request)

    def send(
        self, method: str, path: str, *, wait: float = 0, into: Path | None = None, **request: Any
    ) -> httpx.Response:
        """`wait` is how long the service may hold the answer back for a job to end."""
        repeatable = method in ("GET", "PUT") or "Idempotency-Key" in request.get("headers", ())
        if wait:
            usual = self._http.timeout
            request["params"] = {"wait": f"{wait:.3f}"}
            request["timeout"] = httpx.Timeout(usual.write, connect=usual.connect, read=(usual.read or 0) + wait)
        retrying = Retrying(
            retry=retry_if_exception(lambda error: _may_retry(error, repeatable)),
            wait=_pause,
            stop=self._out_of_patience,
            reraise=True,
        )
        with self._translated(repeatable):
            return retrying(self._attempt, method, path, into, request)

    def parse(self, answer: type[Answer], response: httpx.Response) -> Answer:
        try:
            return answer.model_validate_json(response.content)
        except ValidationError as error:
            raise self._not_gaitway(response) from error

    def _attempt(self, method: str, path: str, into: Path | None, request: Mapping[str, Any]) -> httpx.Response:
        with closing(self._http.send(self._http.build_request(method, path, **request), stream=True)) as response:
            self._has_answered = True
            if into and response.is_success:
                with into.open("wb") as stream:
                    stream.writelines(response.iter_bytes())
            else:
                response.read()
        return response.raise_for_status()

    def _out_of_patience(self, state: RetryCallState) -> bool:
        # A service that has answered before is probably restarting. One that never has is probably not there.
        if not self._has_answered and state.attempt_number >= FIRST_CONTACT_ATTEMPTS:
            return True
        return state.idle_for + state.upcoming_sleep > self._patience

    @contextmanager
    def _translated(self, repeatable: bool) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPStatusError as error:
            raise self._refusal(error.response) from None
        except httpx.RequestError as error:
            advice = "Start it with `gaitway serve`, or set GAITWAY_URL to its address."
            if not repeatable and not isinstance(error, NEVER_SENT):
                advice = "The request may have taken effect, so check before you send it again."
            cause = str(error).rstrip(".") or type(error).__name__
            raise UnavailableError("unreachable", f"No answer from {self.url} ({cause}). {advice}") from error

    def _refusal(self, response: httpx.Response) -> ApiError:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            return self._not_gaitway(response)
        if problem.code == "unauthorized" and not self._has_key:
            problem.detail = "No key was given. Set GAITWAY_KEY to the key that `gaitway serve` or a steward gave you."
        return error_for(problem.code, problem.detail, problem.context, response.status_code)

    def _not_gaitway(self, response: httpx.Response) -> ApiError:
        status = f"{response.status_code} {response.reason_phrase}"
        if response.status_code == 413:
            return error_for("clip_too_large", f"A proxy before {self.url} answered {status}. Raise its upload limit.")
        return UnavailableError(
            "bad_response",
            f"{self.url} answered {status}, but not as this version of Gaitway does. "
            "Check GAITWAY_URL, and any proxy before the service.",
        )


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address.copy_with(fragment=None)  # The console's sign-in link holds a key there.
    raise RequestError("invalid_request", "The service's address (GAITWAY_URL) must look like http://127.0.0.1:8000.")


def _may_retry(error: BaseException, repeatable: bool) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        return status in TURNED_AWAY or (repeatable and status in GATEWAY_FAULTS)
    return isinstance(error, NEVER_SENT) or (repeatable and isinstance(error, BROKEN_OFF))


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if (
        isinstance(error, httpx.HTTPStatusError)
        and (asked := error.response.headers.get("Retry-After", "")).isdecimal()
    ):
        return max(float(asked), _backoff(state))
    return _backoff(state)
