import pytest

from tests.stack.compose import Stack
from tests.stack.fault_run import FaultRun

pytestmark = pytest.mark.stack


@pytest.mark.timeout(900)
def test_no_job_is_lost_or_applied_twice_and_no_search_is_partial():
    with Stack(apis=2, workers=2, lease_seconds=4, sweep_seconds=2) as stack:
        report = FaultRun(stack).run(jobs=54, rounds=1)
        assert not report.problems, "\n".join([*report.problems, stack.logs("api", "worker")[-6000:]])
    assert report.outcomes.total() == 54
    assert report.outcomes["enrollment succeeded"] == 27
    assert report.outcomes["search succeeded"] > 0
