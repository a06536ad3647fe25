"""Keeps reads from going back in time when they move between regions."""

import threading

import httpx


class SeenPosition:
    """The largest `Fanline-Position` of any answer. Threads can share it."""

    def __init__(self, position: int) -> None:
        self.position = position
        self._lock = threading.Lock()

    def note(self, answer: httpx.Response) -> None:
        with self._lock:
            self.position = max(self.position, int(answer.headers.get("Fanline-Position", 0)))
