"""A folder, and S3 on SeaweedFS."""

import io
import os
import secrets
import tracemalloc

import pytest

from gaitway.storage.blobs import FolderStore
from gaitway.storage.s3 import S3Blobs
from gaitway_models.errors import GaitwayError
from tests.contracts.parts import forms, refused

LARGE = 24 * 2**20


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in seaweed.env.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.fixture(params=forms("folder", "s3"))
def blobs(request, tmp_path):
    if request.param == "folder":
        store = FolderStore(tmp_path / "files")
    else:
        request.getfixturevalue("s3")
        store = S3Blobs(f"s3://gaitway/{secrets.token_hex(4)}")
    store.check()
    return store


def keys(blobs, prefix=""):
    return sorted(blobs.list(prefix))


@pytest.mark.parametrize("content", [b"", b"\0walk\xff" * 1000], ids=["empty", "small"])
def test_each_way_of_reading_gives_what_was_last_stored(blobs, content, tmp_path):
    blobs.put("a/bytes", b"earlier")
    blobs.put("a/bytes", content)
    partly_read = io.BytesIO(content)
    partly_read.read(3)
    blobs.put("a/stream", partly_read)
    for key in ("a/bytes", "a/stream"):
        assert blobs.get(key) == b"".join(blobs.stream(key)) == content
        with blobs.as_file(key, tmp_path) as path:
            assert path.read_bytes() == content
    assert [path for path in tmp_path.iterdir() if path.is_file()] == []


def test_a_large_file_is_never_whole_in_memory(blobs, tmp_path):
    (tmp_path / "video").write_bytes(content := os.urandom(LARGE))
    tracemalloc.start()
    with (tmp_path / "video").open("rb") as file:
        blobs.put("video", file)
    with blobs.as_file("video", tmp_path) as path:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert path.read_bytes() == content
    assert peak < LARGE / 2


@pytest.mark.parametrize("size", [100, LARGE])
def test_a_write_that_fails_leaves_nothing(blobs, size):
    class Failing(io.BytesIO):
        def read(self, count=-1):
            if (piece := super().read(count)) and self.tell() == size:
                raise InterruptedError
            return piece

    with pytest.raises((InterruptedError, GaitwayError)):
        blobs.put("video", Failing(bytes(size)))
    assert keys(blobs) == []


def test_a_missing_key_is_told_at_once(blobs, tmp_path):
    for read in (blobs.get, blobs.stream, lambda key: blobs.as_file(key, tmp_path).__enter__()):
        with pytest.raises(FileNotFoundError):
            read("no/such")


def test_listing_and_deleting(blobs):
    names = ["study/a/1", "study/a/2", "study/ab/1", "top"]
    for name in names:
        blobs.put(name, b"-")
    assert keys(blobs) == names
    assert keys(blobs, "study/a/") == names[:2]
    assert keys(blobs, "none/") == []
    blobs.delete(name for name in [*(f"missing/{number}" for number in range(1000)), *names[1:]])
    blobs.delete([])
    assert keys(blobs) == names[:1]


@pytest.mark.stack
@pytest.mark.usefixtures("s3")
class TestS3:
    def test_a_bucket_that_keeps_versions_gets_nothing(self, s3):
        s3.request("PUT", "/versioned").raise_for_status()
        enabled = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
        s3.request("PUT", "/versioned", enabled, "versioning=").raise_for_status()
        blobs = S3Blobs("s3://versioned")
        for use in (blobs.check, lambda: blobs.put("sequence", b"-")):
            with refused("storage_unavailable", "versions"):
                use()
        assert b"sequence" not in s3.request("GET", "/versioned", query="versions=").content

    def test_a_wrong_key_or_address_is_named(self, monkeypatch):
        with refused("bad_setting", "GAITWAY_S3_URL"):
            S3Blobs("bucket/prefix")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with refused("storage_unavailable", "AWS_"):
            S3Blobs("s3://gaitway").check()

    def test_a_store_that_is_down_is_not_taken_for_an_empty_one(self, s3):
        blobs = S3Blobs("s3://gaitway/down")
        blobs.put("key", b"-")
        s3.kill()  # It takes long to restart, so this test is the last.
        uses = blobs.get, blobs.stream, lambda key: blobs.delete([key]), lambda _: keys(blobs), lambda _: blobs.check()
        for use in (*uses, lambda key: blobs.put(key, b"-"), lambda key: blobs.put(key, io.BytesIO(bytes(LARGE)))):
            with refused("storage_unavailable"):
                use("key")
