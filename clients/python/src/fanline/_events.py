"""Server-sent events."""

import json
from collections.abc import Iterator
from typing import Literal, TypedDict, cast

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


class EventParser:
    """Finds the events in one connection's text. One that its end has cut off is left out."""

    def __init__(self, last_id: str) -> None:
        self.last_id = last_id
        self._rest = ""

    def feed(self, chunk: str) -> Iterator[StreamEvent]:
        *blocks, self._rest = (self._rest + chunk).split("\n\n")
        for block in blocks:
            fields = dict(line.partition(": ")[::2] for line in block.split("\n"))
            self.last_id = fields.get("id", self.last_id)
            if "event" in fields:
                data = json.loads(fields["data"])
                yield cast(StreamEvent, {"id": self.last_id, "type": fields["event"], "data": data})
