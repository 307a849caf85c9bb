"""Request rates, counted in each API process."""

import math
import time

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from gaitway.settings import Settings
from gaitway_models.errors import GaitwayError


class RateLimits:
    def __init__(self, settings: Settings) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._per_key = RateLimitItemPerMinute(settings.requests_per_minute)
        self._per_address = RateLimitItemPerMinute(settings.refusals_per_minute)
        self._once = RateLimitItemPerMinute(1)

    def count_key(self, key_id: str) -> None:
        self._count(self._per_key, key_id)

    def count_stranger(self, address: str) -> None:
        self._count(self._per_address, address)

    def is_first_refusal(self, sender: str) -> bool:
        """A flood is audited once a minute, so that it cannot fill the disk."""
        return self._limiter.hit(self._once, "audited", sender)

    def _count(self, limit: RateLimitItemPerMinute, sender: str) -> None:
        if not self._limiter.hit(limit, sender):
            seconds = max(1, math.ceil(self._limiter.get_window_stats(limit, sender).reset_time - time.time()))
            detail = f"Over {limit.amount:,} requests a minute. Try again in {seconds} s."
            raise GaitwayError("rate_limited", detail, {"retry_after": seconds})
