"""A client for the Fanline feed server."""

from . import schema
from ._async import AsyncFanline
from ._events import DeleteEvent, FeedEvent, ItemEvent, NotificationEvent, ResetEvent
from ._http import FanlineError
from ._sync import Fanline
from ._token import mint_token

__all__ = [
    "AsyncFanline",
    "DeleteEvent",
    "Fanline",
    "FanlineError",
    "FeedEvent",
    "ItemEvent",
    "NotificationEvent",
    "ResetEvent",
    "mint_token",
    "schema",
]
