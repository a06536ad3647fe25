"""Errors, and when to try again."""

import email.utils
import math
import random
import time
from typing import Any

import httpx

MAX_WAIT = 60


def seconds_to_wait(retry_after: str) -> int:
    """The header holds either a number of seconds or a date."""
    if retry_after.isdecimal():
        return int(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return max(math.ceil(email.utils.mktime_tz(date) - time.time()), 0) if date else 0


def may_pass(status: int) -> bool:
    """Whether a later try may succeed. Proxies have their own 5xx, such as Cloudflare's 520 to 530."""
    return status in (408, 429) or (status >= 500 and status not in (501, 505))


class FanlineError(Exception):
    """An answer that is an error. Act on `code`; it is `unknown` if a proxy answered."""

    def __init__(self, answer: httpx.Response) -> None:
        is_ours = answer.headers.get("Content-Type") == "application/problem+json"
        self.problem: dict[str, Any] = answer.json() if is_ours else {}
        self.status = answer.status_code
        self.code: str = self.problem.get("code", "unknown")
        self.retry_after = seconds_to_wait(answer.headers.get("Retry-After", ""))
        super().__init__(self.problem.get("detail", f"the server answered {self.status}"))

    def __reduce__(self) -> tuple[object, ...]:
        """Lets it cross a process pool."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


FAULTS = (
    FanlineError,
    httpx.NetworkError,
    httpx.TimeoutException,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
)


def pause_after(error: Exception | None, failures: int) -> float:
    """Returns the seconds to wait before another try, or raises the error if none would help."""
    wait: float = min(0.2 * 2 ** min(failures, 6), 10) * random.uniform(0.5, 1)
    if isinstance(error, FanlineError):
        if not may_pass(error.status):
            raise error
        wait += error.retry_after
    return min(wait, MAX_WAIT)
