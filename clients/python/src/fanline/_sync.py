# Made from _async.py by clients/generate. Edit that file, not this one.

import logging
import math
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from copy import copy
from time import sleep
from typing import Any, Literal, Self, Unpack, cast, overload
from urllib.parse import quote

import httpx

from ._events import EventParser, FeedEvent, StreamEvent
from ._http import FAULTS, FanlineError, pause_after
from ._parameters import Filter, FilteredPaging, MarkerName, Mode, Paging, path_and_query
from ._position import SeenPosition
from .schema import (
    Channel,
    ChannelChange,
    ChannelFeed,
    FeedItem,
    HomeFeed,
    NewPost,
    Notification,
    NotificationList,
    NotificationType,
    Post,
    PostChange,
    PostList,
    PostOrUnavailable,
    StoredPost,
    StoredUser,
    Thread,
    User,
)

NotificationTypes = NotificationType | Iterable[NotificationType]
SILENCE = 45  # three heartbeats, by the server's default


class Fanline:
    """A client that concurrent calls can share. A function as `token` is asked before each request.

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
        # Each stream holds a connection, so with a limit, enough streams would stop all calls.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        self._http = httpx.Client(base_url=url, limits=limits)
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
            raise ValueError(f"as_user needs a user's id as a string, not {user!r}")
        other = copy(self)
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
        answer = self._send(route, parameters, body, idempotency_key)
        is_json = answer.headers.get("Content-Type") == "application/json"
        return answer.json() if is_json else answer.text or None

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

    def get_post(self, post: str) -> Post:
        return cast(Post, self.call("GET /v1/posts/{id}", id=post))

    def edit_post(self, post: str, change: PostChange) -> Post:
        return cast(Post, self.call("PATCH /v1/posts/{id}", change, id=post))

    def delete_post(self, post: str) -> None:
        self.call("DELETE /v1/posts/{id}", id=post)

    def like(self, post: str) -> None:
        self.call("PUT /v1/posts/{id}/like", id=post)

    def unlike(self, post: str) -> None:
        self.call("DELETE /v1/posts/{id}/like", id=post)

    def repost(self, post: str) -> None:
        self.call("PUT /v1/posts/{id}/repost", id=post)

    def undo_repost(self, post: str) -> None:
        self.call("DELETE /v1/posts/{id}/repost", id=post)

    def posts(self, ids: Iterable[str]) -> Iterator[Post]:
        """Up to 50 posts in this order, without those that the user may not see."""
        return self.items("GET /v1/posts", ids=ids)

    def likers(self, post: str) -> Iterator[User]:
        return self.items("GET /v1/posts/{id}/likes", id=post, limit=100)

    def reposters(self, post: str) -> Iterator[User]:
        return self.items("GET /v1/posts/{id}/reposts", id=post, limit=100)

    def thread_page(self, post: str, **paging: Unpack[Paging]) -> Thread:
        """The thread's first post, and a page of all the replies under it, oldest first."""
        return cast(Thread, self.call("GET /v1/posts/{id}/thread", id=post, **paging))

    def thread(self, post: str) -> Iterator[Post]:
        return self.items("GET /v1/posts/{id}/thread", id=post, limit=50)

    def ancestors(self, post: str) -> Iterator[PostOrUnavailable]:
        """The posts above this one, nearest first."""
        return self.items("GET /v1/posts/{id}/ancestors", id=post, limit=50)

    def follow(self, user: str) -> Literal["following", "requested"]:
        """Returns "requested" if the account is locked, and its owner has yet to accept."""
        answer = self._send("PUT /v1/me/following/{id}", parameters={"id": user})
        return "requested" if answer.status_code == httpx.codes.ACCEPTED else "following"

    def unfollow(self, user: str) -> None:
        self.call("DELETE /v1/me/following/{id}", id=user)

    def user(self, user: str) -> User:
        return cast(User, self.call("GET /v1/users/{id}", id=user))

    def users(self, ids: Iterable[str]) -> Iterator[User]:
        """Up to 100 users in this order, without those who block the user."""
        return self.items("GET /v1/users", ids=ids)

    def user_page(self, user: str, **wanted: Unpack[FilteredPaging]) -> PostList:
        """A page of a user's posts and reposts, newest first."""
        return cast(PostList, self.call("GET /v1/users/{id}/posts", id=user, **wanted))

    def channel(self, channel: str) -> Channel:
        return cast(Channel, self.call("GET /v1/channels/{id}", id=channel))

    def channel_page(
        self, channel: str, *, since_id: str | None = None, **wanted: Unpack[FilteredPaging]
    ) -> ChannelFeed:
        return cast(
            ChannelFeed,
            self.call("GET /v1/channels/{id}/posts", id=channel, since_id=since_id, **wanted),
        )

    def members(self, channel: str) -> Iterator[User]:
        return self.items("GET /v1/channels/{id}/members", id=channel, limit=100)

    def followed_channels(self) -> Iterator[Channel]:
        return self.items("GET /v1/me/channels", limit=100)

    def follow_channel(self, channel: str) -> None:
        self.call("PUT /v1/me/channels/{id}", id=channel)

    def unfollow_channel(self, channel: str) -> None:
        self.call("DELETE /v1/me/channels/{id}", id=channel)

    def set_channel(self, channel: str, change: ChannelChange) -> Channel:
        """It needs an admin token, like the next four."""
        return cast(Channel, self.call("PUT /v1/admin/channels/{id}", change, id=channel))

    def add_member(self, channel: str, user: str) -> None:
        self.call("PUT /v1/admin/channels/{id}/members/{user}", id=channel, user=user)

    def remove_member(self, channel: str, user: str) -> None:
        self.call("DELETE /v1/admin/channels/{id}/members/{user}", id=channel, user=user)

    def stored_post(self, post: str) -> StoredPost:
        return cast(StoredPost, self.call("GET /v1/admin/posts/{id}", id=post))

    def stored_user(self, user: str) -> StoredUser:
        return cast(StoredUser, self.call("GET /v1/admin/users/{id}", id=user))

    def home_page(
        self,
        *,
        mode: Mode | None = None,
        since_id: str | None = None,
        **wanted: Unpack[FilteredPaging],
    ) -> HomeFeed:
        return cast(
            HomeFeed, self.call("GET /v1/feed/home", mode=mode, since_id=since_id, **wanted)
        )

    def home(
        self, *, mode: Mode | None = None, since_id: str | None = None, **wanted: Unpack[Filter]
    ) -> Iterator[FeedItem]:
        return self.items("GET /v1/feed/home", mode=mode, limit=50, since_id=since_id, **wanted)

    def notifications_page(
        self,
        *,
        since_id: str | None = None,
        type: NotificationTypes | None = None,
        **paging: Unpack[Paging],
    ) -> NotificationList:
        """A page of the user's notifications, newest first. Its `unread_count` is the badge."""
        return cast(
            NotificationList,
            self.call("GET /v1/me/notifications", since_id=since_id, type=type, **paging),
        )

    def notifications(
        self, *, since_id: str | None = None, type: NotificationTypes | None = None
    ) -> Iterator[Notification]:
        return self.items("GET /v1/me/notifications", limit=50, since_id=since_id, type=type)

    def marker(self, name: MarkerName) -> str:
        """The id up to which the user has read. It is "0" until it is set."""
        marker = self.call("GET /v1/me/markers/{name}", name=name)
        return cast(str, marker["id"])

    def set_marker(self, name: MarkerName, id: str) -> str:
        """Moves a marker forward and returns where it stands, since a marker never moves back."""
        marker = self.call("PUT /v1/me/markers/{name}", {"id": id}, name=name)
        return cast(str, marker["id"])

    @overload
    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: Literal[False] = False,
        **wanted: Unpack[Filter],
    ) -> Generator[FeedEvent]: ...

    @overload
    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: bool,
        **wanted: Unpack[Filter],
    ) -> Generator[StreamEvent]: ...

    def stream(
        self,
        *,
        since_id: str | None = None,
        last_event_id: str = "",
        notifications: bool = False,
        **wanted: Unpack[Filter],
    ) -> Generator[StreamEvent]:
        """The home feed's events, from a page's `newest_id`, an earlier `id`, or first use.

        Once connected, it resumes after any fault but a refusal, such as that of an expired token.
        With `notifications=True`, it also has the user's notifications as they come.
        """

        parameters = {**wanted, "since_id": since_id or None, "notifications": notifications}
        path, query = path_and_query("/v1/feed/home/stream", parameters)
        timeout = httpx.Timeout(self._timeout, read=SILENCE)
        failures, retries = 0, float(self._retries)
        while True:
            cause, parser = None, EventParser(last_event_id)
            try:
                headers = self._headers() | {"Last-Event-ID": last_event_id}
                with self._http.stream(
                    "GET", path, params=query, headers=headers, timeout=timeout
                ) as answer:
                    self._check(answer)
                    for chunk in answer.iter_text():
                        failures, retries = 0, math.inf
                        yield from parser.feed(chunk)
            except FAULTS as error:
                if failures >= retries:
                    raise
                logging.getLogger("fanline").warning("the stream failed: %r", error)
                cause = error
            sleep(pause_after(cause, failures))
            failures, last_event_id = failures + 1, parser.last_id

    def _send(
        self,
        route: str,
        parameters: dict[str, Any],
        body: object = None,
        idempotency_key: str | None = None,
    ) -> httpx.Response:
        method, template = route.split(" ")
        path, query = path_and_query(template, parameters)
        key = idempotency_key or str(uuid.uuid4())
        extra = {"Idempotency-Key": key} if route == "POST /v1/posts" else {}
        failures = 0
        while True:
            try:
                answer = self._http.request(
                    method,
                    path,
                    params=query,
                    json=body,
                    headers=httpx.Headers(self._headers() | extra, encoding="utf-8"),
                    timeout=self._timeout + query.get("wait", 0),
                )
                self._check(answer)
                return answer
            except FAULTS as error:
                if failures >= self._retries:
                    raise
                sleep(pause_after(error, failures))
                failures += 1

    def _check(self, answer: httpx.Response) -> None:
        self._seen.note(answer)
        if not answer.is_success:
            answer.read()
            raise FanlineError(answer)

    def _headers(self) -> dict[str, str]:
        token = self._token if isinstance(self._token, str) else self._token()
        acting = {} if self._user is None else {"Fanline-User": quote(self._user, safe="")}
        after = {"Fanline-After": self.position} if self._seen.position else {}
        return {"Authorization": f"Bearer {token}"} | acting | after
