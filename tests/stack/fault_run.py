"""Send jobs to a stack while its processes are killed and its stores emptied, then account for every one."""

import io
import random
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime

import grpc
import httpx
import psycopg
import pytest

from gaitway.v1 import gait_pb2 as pb
from gaitway.v1.gait_pb2_grpc import GaitServiceStub
from gaitway_models.simulation import write_video
from tests.stack.study import CONSENT, NAME, PATH, items, open_study, traces, walk

SENDERS = 6
PROBES = 4  # People who are enrolled before the first fault, and whose other walks are searched with.
PATIENCE_SECONDS = 400
CALLS = {"enrollments": "Enroll", "searches": "Search", "verifications": "Verify"}


@dataclass
class Order:
    route: str
    fields: dict
    clip: bytes = field(repr=False)
    over_grpc: bool
    probe: int | None = None
    wait: float = 0  # A search whose sender waits runs inside its request.
    ids: set = field(default_factory=set)  # Of the jobs that acknowledged it.


@dataclass
class Report:
    faults: Counter
    outcomes: Counter  # Jobs by kind and ending.
    resent: int  # Calls that got no answer, or a 503.
    taken_over: int  # Jobs that a worker died on.
    erasures: int
    problems: list


class FaultRun:
    def __init__(self, stack, seed=0):
        self.stack, self.rng = stack, random.Random(seed)
        self.clients = [stack.client(api, timeout=60) for api in range(len(stack.apis))]
        self.resent, self.problems = [], []
        self.faults = {
            "a worker killed": lambda: self._kill(self.rng.choice(stack.workers)),
            "an API killed": lambda: self._kill(self.rng.choice(stack.apis)),
            "Triton killed": lambda: self._kill(stack.triton),
            "Redis killed": lambda: self._kill(stack.redis),
            "PostgreSQL restarted": lambda: (stack.postgres.stop(), stack.postgres.start()),
            "Redis emptied": stack.redis.empty,
            "the gallery wiped": stack.qdrant.wipe,
            "every worker killed": lambda: self._kill(*stack.workers),
            "PostgreSQL killed": lambda: self._kill(stack.postgres),
        }

    def run(self, jobs, rounds, videos=0):
        """Each round has every fault once, and a withdrawal races every third."""
        plan = [name for _ in range(rounds) for name in self.rng.sample(list(self.faults), len(self.faults))]
        orders = [self._order(number, video=number < videos) for number in range(jobs)]
        self.rng.shuffle(orders)
        probes, leavers = [f"probe-{n}" for n in range(PROBES)], [f"leaver-{n:02}-x" for n in range(0, len(plan), 3)]
        joining = [order.fields["participant"] for order in orders if order.route == "enrollments"]
        open_study(self.clients[0], enrolled=probes + leavers, others=joining)
        with ThreadPoolExecutor(SENDERS) as senders, ThreadPoolExecutor(1) as steward:
            pending = []
            for step, name in enumerate(plan):
                batch = [senders.submit(self._send, order) for order in orders[step :: len(plan)]]
                wait(batch, return_when=FIRST_COMPLETED)
                if step % 3 == 0:
                    pending.append(steward.submit(self._withdraw, leavers[step // 3]))
                self._await("SELECT count(*) > 0 FROM jobs WHERE status = 'running'", seconds=2)
                self.faults[name]()
                pending += batch
            for future in pending:
                future.result()
        if not self._await("SELECT count(*) = 0 FROM jobs WHERE status IN ('queued', 'running')", PATIENCE_SECONDS):
            self.problems.append("Jobs never ended.")
        outcomes = self._account(orders, probes, leavers)
        taken_over = self._ask("SELECT count(*) FROM jobs WHERE tries > 1")
        return Report(Counter(plan), outcomes, len(self.resent), taken_over, len(leavers), self.problems)

    def _order(self, number, video):
        """Each enrolment is of a new person, so that a search for everybody lists the whole gallery."""
        over_grpc, probe = self.rng.random() < 0.3, self.rng.randrange(PROBES)
        if video:
            write_video(file := self.stack.home / "walk.mp4", 1000 + number, 0, seconds=3)
            return Order("enrollments", {"participant": f"p-{number}"}, file.read_bytes(), over_grpc)
        if number % 2:
            return Order("enrollments", {"participant": f"p-{number}"}, walk(1000 + number, 0), over_grpc)
        route, more = ("searches", {"top_k": 1000}) if number % 10 else ("verifications", {"participant": "probe-0"})
        return Order(route, {"consent": CONSENT, **more}, walk(probe, 1), over_grpc, probe, self.rng.choice([0, 10]))

    def _kill(self, *servers):
        for server in servers:
            server.kill()
        time.sleep(self.rng.uniform(0, 1))
        for server in servers:
            server.start()

    def _send(self, order):
        """Twice, as a client does that never saw the first answer."""
        for _ in range(2):
            order.ids.add(job := self._persist(lambda api: self._submit(api, order)))
        self._persist(lambda api: self._ended(api, job))

    def _submit(self, api, order):
        if not order.over_grpc:
            sent = {"params": {"wait": order.wait}, "data": order.fields, "files": {"clip": io.BytesIO(order.clip)}}
            answer = self.clients[api].post(
                f"{PATH}/{order.route}", headers={"Idempotency-Key": str(id(order))}, **sent
            )
            return answer.raise_for_status().json()["id"]
        call, header = CALLS[order.route], {"study": NAME, "wait": order.wait, **order.fields}
        metadata = ("authorization", f"Bearer {self.stack.key}"), ("idempotency-key", str(id(order)))
        with grpc.insecure_channel(self.stack.grpc_address(api)) as channel:
            message = getattr(pb, f"{call}Request")(header=header, chunk=order.clip)
            return getattr(GaitServiceStub(channel), call)(iter([message]), metadata=metadata, timeout=60).job.id

    def _ended(self, api, job):
        answer = self.clients[api].get(f"{PATH}/jobs/{job}", params={"wait": 5})
        return answer.status_code == 410 or answer.raise_for_status().json()["finished_at"]

    def _withdraw(self, pseudonym):
        def ask(api):
            answer = self.clients[api].delete(f"{PATH}/participants/{pseudonym}")
            return answer.status_code in (404, 409) or answer.raise_for_status()  # An earlier try got through.

        self._persist(ask)

    def _persist(self, attempt):
        """Try each API in turn. Only silence and "unavailable" are fair answers to a fault."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        turn = random.randrange(2)
        while True:
            turn += 1
            try:
                if result := attempt(turn % len(self.clients)):
                    return result
            except httpx.TransportError as error:
                self.resent.append(error)
            except httpx.HTTPStatusError as error:
                self.resent.append(error)
                if error.response.status_code != 503:
                    self.problems.append(f"{error.request.method} {error.request.url.path}: {error.response.text}")
            except grpc.RpcError as error:
                self.resent.append(error)
                if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                    self.problems.append(f"gRPC {error.code().name}: {error.details()}")
            if time.monotonic() > deadline or len(self.problems) > 20:
                raise TimeoutError(f"The stack did not recover: {self.problems}, {self.resent[-1:]}")
            time.sleep(0.25)

    def _ask(self, query):
        with psycopg.connect(self.stack.postgres.url) as connection:
            return connection.execute(query).fetchone()[0]

    def _await(self, query, seconds):
        deadline = time.monotonic() + seconds
        with psycopg.connect(self.stack.postgres.url, autocommit=True) as connection:
            while not (met := connection.execute(query).fetchone()[0]) and time.monotonic() < deadline:
                time.sleep(0.01 if seconds < 5 else 0.25)
        return met

    def _calm_search(self, api, probe):
        sent = {"data": {"consent": CONSENT, "top_k": 1000}, "files": {"clip": walk(probe, 1)}}
        result = self.clients[api].post(f"{PATH}/searches?wait=30", **sent).raise_for_status().json()["result"]
        return result and {each["participant"]: each["distance"] for each in result["candidates"]}

    def _account(self, orders, probes, leavers):
        http, problem, outcomes = self.clients[0], self.problems.append, Counter()
        listed = {job["id"]: job for job in items(http, "jobs")}
        runs = Counter(each["detail"].get("job") for each in items(http, "audit") if each["action"].endswith(".run"))
        sent = sum(job["kind"] in ("enrollment", "search", "verification") for job in listed.values())
        if sent != len(orders) + len(probes) + len(leavers):
            problem(f"{len(orders)} orders made {sent - len(probes) - len(leavers)} jobs.")

        answered, enrolled_at = [], dict.fromkeys(probes, 0.0)
        for order in orders:
            job = listed.get(min(order.ids))
            if len(order.ids) != 1 or job is None or runs[job["id"]] != 1:
                problem(f"Lost or applied twice: {order}, {job}, {[runs[each] for each in order.ids]} audited runs")
                continue
            ending = job["error"]["code"] if job["error"] else job["status"]
            outcomes[f"{job['kind']} {ending}"] += 1
            if ending == "succeeded" and order.probe is None:
                enrolled_at[order.fields["participant"]] = _time(job["finished_at"])
            elif ending == "succeeded":
                answered.append((order, http.get(f"{PATH}/jobs/{job['id']}").raise_for_status().json()))
            elif order.probe is None or ending != "gallery_unavailable":
                problem(f"Failed: {order}, {job['error']}")

        stored = Counter(each["participant"] for each in items(http, "enrollments"))
        if stored != Counter(enrolled_at.keys()):
            problem(f"The records' enrolments differ from the jobs': {set(stored) ^ set(enrolled_at) or stored}")
        calm = [self._persist(lambda api, probe=probe: self._calm_search(api, probe)) for probe in range(PROBES)]
        if any(set(distances) != set(enrolled_at) for distances in calm):
            problem(f"The gallery differs from the records: {set(calm[0]) ^ set(enrolled_at)}")
        for order, job in answered:
            found = {each["participant"]: each["distance"] for each in job["result"].get("candidates", [job["result"]])}
            due = {name for name, moment in enrolled_at.items() if moment < _time(job["created_at"])}
            if order.route == "searches" and due - set(found):
                problem(f"Search {job['id']} answered from part of the gallery, without {due - set(found)}")
            if found != pytest.approx({name: calm[order.probe].get(name) for name in found}, abs=1e-3):
                problem(f"Job {job['id']} gave other people or distances than a calm search.")

        if not http.get("/v1/audit/verify").json()["ok"]:
            problem("The audit chain is broken.")
        receipts = sum(job["kind"] == "erasure" and job["status"] == "succeeded" for job in listed.values())
        if (left := traces(self.stack, [name.encode() for name in leavers])) or receipts != len(leavers):
            problem(f"{len(leavers)} withdrawals gave {receipts} receipts, and left pseudonyms in {left}")
        return outcomes


def _time(text):
    return datetime.fromisoformat(text).timestamp()
