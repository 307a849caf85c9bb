import base64
import json
import subprocess

import grpc
import pytest

from gaitway.v1 import gait_pb2 as pb
from gaitway.v1.gait_pb2_grpc import GaitServiceStub
from tests.stack.servers import TOOLS
from tests.support import require


def grpcurl(address, key, *arguments, messages=()):
    """A client that others wrote, and that knows the service only by reflection."""
    program = TOOLS / "conda" / "bin" / "grpcurl"
    require(program.exists(), "grpcurl is not installed; run .ci/install-stack")
    options = ["-plaintext", "-H", f"authorization: Bearer {key}", *(["-d", "@"] if messages else [])]
    text = "\n".join(map(json.dumps, messages))
    return subprocess.run([program, *options, address, *arguments], input=text, capture_output=True, text=True)


def grpcurl_search(address, key, study, consent, clip):
    chunks = [{"chunk": base64.b64encode(clip[at : at + 4096]).decode()} for at in range(0, len(clip), 4096)]
    header = {"study": study, "consent": consent, "wait": 120}
    done = grpcurl(address, key, "gaitway.v1.GaitService/Search", messages=[{"header": header}, *chunks])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["job"]["search"]


class Caller:
    """The generated stub, with one key and one study."""

    def __init__(self, channel, key, study):
        self.channel, self.stub, self.key, self.study = channel, GaitServiceStub(channel), key, study

    def metadata(self, **more):
        given = {"authorization": self.key and f"Bearer {self.key}"} | more
        return [(name.replace("_", "-"), value) for name, value in given.items() if value is not None]

    def stream(self, method, messages, **metadata):
        """The call in progress."""
        return getattr(self.stub, method).future(iter(messages), metadata=self.metadata(**metadata), timeout=170)

    def send(self, method, clip=b"", chunk=4096, idempotency_key=None, **header):
        request = getattr(pb, f"{method}Request")
        messages = [request(header={"study": self.study, "wait": 120} | header)]
        messages += [request(chunk=clip[at : at + chunk]) for at in range(0, len(clip), chunk)]
        return self.stream(method, messages, idempotency_key=idempotency_key).result().job

    def about(self, method, job_id):
        request = getattr(pb, f"{method}Request")(study=self.study, id=job_id)
        return getattr(self.stub, method)(request, metadata=self.metadata(), timeout=170)


def refusal(attempt):
    """The status's name and Gaitway's code."""
    with pytest.raises(grpc.RpcError) as raised:
        attempt()
    return raised.value.code().name, dict(raised.value.trailing_metadata()).get("gaitway-code")
