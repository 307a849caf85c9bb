"""Waking workers through Redis Streams: a stream for each lane, one consumer group, and only job ids as messages."""

import threading
import time
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from gaitway.jobs.waking import Lane
from gaitway_models.errors import GaitwayError

GROUP = "workers"
CONSUMER = "worker"  # One name for all: a message is reclaimed by its age, and dead workers leave no names behind.
MAX_MESSAGES = 10_000  # Workers take jobs from the table, so a dropped message loses none.
BLOCK_SECONDS = 0.5


class RedisWaker:
    """A message that is not done within `reclaim_seconds` goes to another worker, who finds if the job is free."""

    def __init__(self, url: str, reclaim_seconds: float = 30) -> None:
        try:
            self._redis: Any = Redis.from_url(
                url,
                decode_responses=True,
                protocol=2,
                socket_connect_timeout=1,
                socket_timeout=BLOCK_SECONDS + 1.5,
                retry=Retry(NoBackoff(), 1),  # Once, for a connection from before a restart.
            )
        except ValueError as error:
            raise GaitwayError("bad_setting", "GAITWAY_REDIS_URL must look like redis://HOST:6379/0.") from error
        self._reclaim_ms = round(reclaim_seconds * 1000)
        self._closed = threading.Event()

    def notify(self, lane: Lane, job_id: str) -> None:
        with suppress(RedisError):
            self._redis.xadd(stream(lane), {"job": job_id}, maxlen=MAX_MESSAGES)

    def wait(self, lane: Lane, timeout: float) -> str | None:
        deadline = time.monotonic() + timeout
        while not self._closed.is_set():
            seconds = min(BLOCK_SECONDS, deadline - time.monotonic())
            try:
                if token := self._receive(lane, seconds):
                    return token
            except RedisError:
                self._closed.wait(seconds)
            if time.monotonic() >= deadline:
                break
        return None

    def done(self, lane: Lane, token: str) -> None:
        with suppress(RedisError):
            self._redis.pipeline().xack(stream(lane), GROUP, token).xdel(stream(lane), token).execute()

    def check(self) -> None:
        try:
            self._redis.ping()
        except RedisError as error:
            detail = "Redis does not answer, so jobs start late. Check that it runs, and GAITWAY_REDIS_URL."
            raise GaitwayError("queue_unavailable", detail) from error

    def close(self) -> None:
        self._closed.set()
        self._redis.connection_pool.disconnect(inuse_connections=False)

    def _receive(self, lane: Lane, seconds: float) -> str | None:
        try:
            messages = self._redis.xautoclaim(stream(lane), GROUP, CONSUMER, self._reclaim_ms, count=1)[1]
            if not messages:
                block = max(1, round(seconds * 1000))  # Zero would be for ever.
                streams = self._redis.xreadgroup(GROUP, CONSUMER, {stream(lane): ">"}, count=1, block=block)
                messages = streams[0][1] if streams else []
        except ResponseError:  # Redis is new, or was emptied.
            try:
                self._redis.xgroup_create(stream(lane), GROUP, id="0", mkstream=True)
            except ResponseError as error:
                if "BUSYGROUP" not in str(error):
                    raise
                self._closed.wait(0.05)  # Another worker was first, or the fault is another one.
            return None
        return str(messages[0][0]) if messages else None


def stream(lane: Lane) -> str:
    return f"gaitway:jobs:{lane}"
