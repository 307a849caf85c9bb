"""Waking workers in one process, and through Redis Streams."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from gaitway.jobs.redis import GROUP, RedisWaker, stream
from gaitway.jobs.waking import LocalWaker
from tests.contracts.parts import down, forms, refused

PATIENCE = 60


@pytest.fixture
def connect(redis):
    redis.empty()
    with ExitStack() as opened:
        yield lambda **options: opened.enter_context(closing(RedisWaker(redis.url, **options)))


@pytest.fixture(params=forms("local", "redis"))
def waker(request):
    return LocalWaker() if request.param == "local" else request.getfixturevalue("connect")()


def test_a_message_waits_in_its_own_lane_and_comes_once(waker):
    waker.check()
    waker.notify("video", "job-1")
    assert waker.wait("sequence", 0.05) is None
    token = waker.wait("video", PATIENCE)
    assert token is not None
    waker.done("video", token)
    assert waker.wait("video", 0.05) is None


def test_each_message_wakes_one_of_the_waiting_workers(waker):
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(waker.wait, "video", PATIENCE) for _ in range(4)]
        for number in range(4):
            waker.notify("video", f"job-{number}")
        tokens = {each.result() for each in waiting}
    assert len(tokens - {None}) == 4


def test_closing_releases_a_waiting_worker(waker):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waker.wait, "video", 2 * PATIENCE)
        waker.close()
        assert waiting.result(PATIENCE) is None


@pytest.mark.stack
class TestRedis:
    def test_a_message_holds_only_the_jobs_id_and_goes_when_done(self, redis, connect):
        connect().notify("video", "job-1")
        worker = connect()
        token = worker.wait("video", PATIENCE)
        with redis.client() as client:
            assert client.keys() == [stream("video")]
            assert client.xrange(stream("video")) == [(token, {"job": "job-1"})]
            assert client.xpending(stream("video"), GROUP)["pending"] == 1
            worker.done("video", token)
            assert client.xlen(stream("video")) == client.xpending(stream("video"), GROUP)["pending"] == 0

    def test_a_dead_workers_message_goes_to_another(self, connect):
        dead = connect()
        dead.notify("video", "job-1")
        token = dead.wait("video", PATIENCE)
        assert connect(reclaim_seconds=3600).wait("video", 0.05) is None
        assert connect(reclaim_seconds=0.1).wait("video", PATIENCE) == token

    def test_it_goes_on_after_redis_was_emptied_or_killed(self, redis, connect):
        waker = connect()
        with ThreadPoolExecutor(1) as pool:
            for fault in (redis.empty, redis.restart):
                waker.notify("video", "earlier")
                lost = waker.wait("video", PATIENCE)
                waiting = pool.submit(waker.wait, "video", PATIENCE)
                fault()
                waker.done("video", lost)
                waker.notify("video", "later")
                assert waiting.result() is not None

    def test_without_redis_only_the_check_fails(self, redis, connect):
        waker = connect()
        with down(redis):
            waker.notify("video", "job-1")
            waker.done("video", "1-1")
            assert waker.wait("video", 0.05) is None
            with refused("queue_unavailable", "GAITWAY_REDIS_URL"):
                waker.check()
        waker.check()

    def test_a_wrong_address_is_named(self):
        with refused("bad_setting", "GAITWAY_REDIS_URL"):
            RedisWaker("127.0.0.1:6379")
