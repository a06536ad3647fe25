import copy
import itertools
import re
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, Self, TypedDict, Unpack, cast, overload
from urllib.parse import quote

import httpx

from ._http import FAULTS, back_off, checked
from ._position import SeenPosition
from ._stream import FeedEvent, StreamEvent, resuming
from .schema import (
    FeedItem,
    HomeFeed,
    NewPost,
    Notification,
    NotificationList,
    NotificationType,
    Post,
    User,
)

Mode = Literal["chronological", "ranked"]
MarkerName = Literal["notifications", "home"]
SILENCE = 45  # three heartbeats, by the server's default


def path_segment(name: str, value: str) -> str:
    """Refuses an id that would lead to another route. Proxies resolve `..` even if it is encoded."""
    if not value or {".", ".."} & set(re.split(r"[/\\]", value.removeprefix("ext:"))):
        raise ValueError(f"{name} cannot be empty or have . or .. as a segment: {value!r}")
    return quote(value, safe="")


class Filter(TypedDict, total=False):
    """Which posts of the feed are wanted. Give a stream the same filter as its page."""

    kind: str | list[str]
    replies: bool
    reposts: bool


class Fanline:
    """A client that threads can share. A function as `token` is asked before each request.

    With another client's `position` as `after`, its reads reflect all that the other has done.
    """

    def __init__(
        self,
        url: str,
        token: str | Callable[[], str],
        *,
        retries: int = 4,
        timeout: float = 10,
        after: str | None = None,
    ) -> None:
        self._seen = SeenPosition(int(after or 0))
        self._http = httpx.Client(base_url=url, event_hooks={"response": [self._seen.note]})
        self._token, self._retries, self._timeout = token, retries, timeout
        self._user: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @property
    def position(self) -> str:
        """The largest log position that an answer has named. Reads ask for at least that."""
        return str(self._seen.position)

    def as_user(self, user: str) -> Self:
        """A client on the same connections, whose admin token acts as this user."""
        # Without the header, the request would act as the admin token's own user.
        if not isinstance(user, str) or not user:
            raise ValueError(f"as_user needs a user's id, not {user!r}")
        other = copy.copy(self)
        other._user = user
        return other

    def call(
        self,
        route: str,
        body: object = None,
        *,
        idempotency_key: str | None = None,
        **parameters: Any,
    ) -> Any:
        """Calls any route, like `GET /v1/users/{id}`. Parameters fill the path, or else the query.

        A retry does nothing twice, since a new post is given an idempotency key.
        """
        method, template = route.split(" ")
        given = {name: value for name, value in parameters.items() if value is not None}
        query = {k: v for k, v in given.items() if f"{{{k}}}" not in template}
        parts = {k: path_segment(k, str(v)) for k, v in given.items() if k not in query}
        try:
            path, timeout = template.format(**parts), self._timeout + query.get("wait", 0)
        except KeyError as name:
            raise TypeError(f"{route} needs the parameter {name}") from None
        key = idempotency_key or str(uuid.uuid4())
        extra = {"Idempotency-Key": key} if route == "POST /v1/posts" else {}
        for failures in itertools.count():
            try:
                answer = self._http.request(
                    method,
                    path,
                    params=query,
                    json=body,
                    headers=httpx.Headers(self._headers() | extra, encoding="utf-8"),
                    timeout=timeout,
                )
                is_json = checked(answer).headers.get("Content-Type") == "application/json"
                return answer.json() if is_json else answer.text or None
            except FAULTS as error:
                if failures >= self._retries:
                    raise
                back_off(error, failures)

    def items(self, route: str, **parameters: Any) -> Iterator[Any]:
        """Every item of a list, fetching each page when it is reached."""
        while True:
            page = self.call(route, **parameters)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            parameters["cursor"] = page["next_cursor"]

    def post(self, post: NewPost, *, idempotency_key: str | None = None) -> Post:
        return cast(Post, self.call("POST /v1/posts", post, idempotency_key=idempotency_key))

    def follow(self, user: str) -> None:
        self.call("PUT /v1/me/following/{id}", id=user)

    def user(self, user: str) -> User:
        return cast(User, self.call("GET /v1/users/{id}", id=user))

    def home_page(
        self,
        *,
        mode: Mode | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        since_id: str | None = None,
        **wanted: Unpack[Filter],
    ) -> HomeFeed:
        page = self.call(
            "GET /v1/feed/home", mode=mode, limit=limit, cursor=cursor, since_id=since_id, **wanted
        )
        return cast(HomeFeed, page)

    def home(
        self, *, mode: Mode | None = None, since_id: str | None = None, **wanted: Unpack[Filter]
    ) -> Iterator[FeedItem]:
        return self.items("GET /v1/feed/home", mode=mode, limit=50, since_id=since_id, **wanted)

    def notifications_page(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        since_id: str | None = None,
        type: NotificationType | list[NotificationType] | None = None,
    ) -> NotificationList:
        """A page of the user's notifications, newest first. Its `unread_count` is the badge."""
        page = self.call(
            "GET /v1/me/notifications", limit=limit, cursor=cursor, since_id=since_id, type=type
        )
        return cast(NotificationList, page)

    def notifications(
        self,
        *,
        since_id: str | None = None,
        type: NotificationType | list[NotificationType] | None = None,
    ) -> Iterator[Notification]:
        return self.items("GET /v1/me/notifications", limit=50, since_id=since_id, type=type)

    def marker(self, name: MarkerName) -> str:
        """The id up to which the user has read. It is "0" until it is set."""
        return cast(str, self.call("GET /v1/me/markers/{name}", name=name)["id"])

    def set_marker(self, name: MarkerName, id: str) -> str:
        """Moves a marker forward and returns where it stands, since a marker never moves back."""
        return cast(str, self.call("PUT /v1/me/markers/{name}", {"id": id}, name=name)["id"])

    @overload
    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: Literal[False] = False,
        **wanted: Unpack[Filter],
    ) -> Generator[FeedEvent, None, None]: ...

    @overload
    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: bool,
        **wanted: Unpack[Filter],
    ) -> Generator[StreamEvent, None, None]: ...

    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: bool = False,
        **wanted: Unpack[Filter],
    ) -> Generator[StreamEvent, None, None]:
        """The home feed's events, from a page's `newest_id`, an earlier `id`, or the first `next`.

        Once connected, it resumes after any fault but a refusal, such as that of an expired token.
        With `notifications=True`, it also has the user's notifications as they come.
        """

        query: dict[str, Any] = {**wanted, "since_id": since_id} if since_id else {**wanted}
        if notifications:
            query["notifications"] = True

        def connect(last_id: str) -> AbstractContextManager[httpx.Response]:
            return self._http.stream(
                "GET",
                "/v1/feed/home/stream",
                params=query,
                headers=self._headers() | {"Last-Event-ID": last_id},
                timeout=httpx.Timeout(self._timeout, read=SILENCE),
            )

        return resuming(connect, self._retries, last_event_id)

    def _headers(self) -> dict[str, str]:
        token = self._token if isinstance(self._token, str) else self._token()
        acting = {} if self._user is None else {"Fanline-User": quote(self._user, safe="")}
        after = {"Fanline-After": self.position} if self._seen.position else {}
        return {"Authorization": f"Bearer {token}"} | acting | after
