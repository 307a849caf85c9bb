"""Run jobs on two APIs and two workers, as compose sets them up, while the stack's parts are killed and emptied."""

import argparse
import sys
import time

from tests.stack.compose import Stack
from tests.stack.fault_run import FaultRun


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500, help="one in a hundred is a video")
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not 9 <= 9 * arguments.rounds <= arguments.jobs <= 1900:
        parser.error("choose at least nine jobs for each round, and at most 1,900")  # A search lists 1,000 people.
    began = time.monotonic()
    with Stack(apis=2, workers=2) as stack:
        report = FaultRun(stack, arguments.seed).run(arguments.jobs, arguments.rounds, videos=arguments.jobs // 100)
        if report.problems:
            print(stack.logs("api", "worker"), file=sys.stderr)
    rows = {
        **report.faults,
        **dict(sorted(report.outcomes.items())),
        "jobs taken over from a lost worker": report.taken_over,
        "calls sent again": report.resent,
        "withdrawals": report.erasures,
        "seconds": round(time.monotonic() - began),
        "problems": len(report.problems),
    }
    print(*(f"{number:6}  {what}" for what, number in rows.items()), *report.problems, sep="\n")
    return 1 if report.problems else 0


if __name__ == "__main__":
    sys.exit(main())
