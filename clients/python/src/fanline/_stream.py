"""Server-sent events."""

import json
import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Literal, TypedDict, cast

import httpx

from ._http import FAULTS, back_off, checked
from .schema import FeedItem, Notification


class ItemEvent(TypedDict):
    id: str
    type: Literal["post", "update"]
    data: FeedItem


class Deleted(TypedDict):
    post_id: str


class DeleteEvent(TypedDict):
    id: str
    type: Literal["delete"]
    data: Deleted


class ResetEvent(TypedDict):
    id: str
    type: Literal["reset"]
    data: dict[str, object]


class NotificationWithBadge(Notification):
    unread_count: int


class NotificationEvent(TypedDict):
    """Only a stream with `notifications=True` has these."""

    id: str
    type: Literal["notification"]
    data: NotificationWithBadge


FeedEvent = ItemEvent | DeleteEvent | ResetEvent
StreamEvent = FeedEvent | NotificationEvent
Connect = Callable[[str], AbstractContextManager[httpx.Response]]


def blocks(chunks: Iterable[str]) -> Iterator[dict[str, str]]:
    """The fields of each event. One that the connection's end has cut off is left out."""
    rest = ""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split("\n\n")
        for block in whole:
            yield dict(line.partition(": ")[::2] for line in block.split("\n"))


def resuming(connect: Connect, retries: float, last_id: str) -> Generator[StreamEvent, None, None]:
    """Connects again, with the last id, for as long as that can help."""
    failures = 0
    while True:
        cause = None
        try:
            with connect(last_id) as answer:
                for block in blocks(checked(answer).iter_text()):
                    failures, retries, last_id = 0, math.inf, block.get("id", last_id)
                    if "event" in block:
                        data = json.loads(block["data"])
                        event = {"id": last_id, "type": block["event"], "data": data}
                        yield cast(StreamEvent, event)
        except FAULTS as error:
            if failures >= retries:
                raise
            logging.getLogger("fanline").warning("the stream failed: %r", error)
            cause = error
        back_off(cause, failures)
        failures += 1
