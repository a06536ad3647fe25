"""A client for the Fanline feed server."""

from . import schema
from ._client import Fanline
from ._http import FanlineError
from ._stream import DeleteEvent, FeedEvent, ItemEvent, NotificationEvent, ResetEvent
from ._token import mint_token

__all__ = [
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
