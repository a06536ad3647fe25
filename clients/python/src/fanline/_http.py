"""Errors, and when to try again."""

import random
import time
from typing import Any

import httpx

MAX_WAIT = 60


class FanlineError(Exception):
    """An answer that is an error. Act on `code`; it is `unknown` if a proxy answered."""

    def __init__(self, answer: httpx.Response) -> None:
        answer.read()
        is_ours = answer.headers.get("Content-Type") == "application/problem+json"
        wait = answer.headers.get("Retry-After", "")
        self.problem: dict[str, Any] = answer.json() if is_ours else {}
        self.status = answer.status_code
        self.code: str = self.problem.get("code", "unknown")
        self.retry_after = int(wait) if wait.isdecimal() else 0
        super().__init__(self.problem.get("detail", f"the server answered {self.status}"))

    def __reduce__(self) -> tuple[object, ...]:
        """Lets it cross a process pool."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


FAULTS = (FanlineError, httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)


def checked(answer: httpx.Response) -> httpx.Response:
    if not answer.is_success:
        raise FanlineError(answer)
    return answer


def back_off(error: Exception | None, failures: int) -> None:
    """Waits before another try, or raises the error if none would help."""
    wait = min(0.2 * 2 ** min(failures, 6), 10) * random.uniform(0.5, 1)
    if isinstance(error, FanlineError):
        if error.status not in (429, 502, 503, 504):
            raise error
        wait += error.retry_after
    time.sleep(min(wait, MAX_WAIT))
