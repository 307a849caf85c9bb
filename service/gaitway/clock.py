"""The service's one view of the wall clock. Days are in UTC."""

import time
from datetime import UTC, date, datetime

HOUR = 3600
DAY = 24 * HOUR


def now() -> float:
    return time.time()


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def today() -> date:
    return moment(now()).date()
