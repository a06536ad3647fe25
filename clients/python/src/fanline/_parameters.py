"""What a call takes, and where in the request it goes."""

import re
from collections.abc import Iterable
from typing import Any, Literal, TypedDict
from urllib.parse import quote

Mode = Literal["chronological", "ranked"]
MarkerName = Literal["notifications", "home"]


class Paging(TypedDict, total=False):
    limit: int | None
    cursor: str | None


class Filter(TypedDict, total=False):
    """Which posts are wanted. Give a stream the same filter as its page."""

    kind: str | Iterable[str]
    replies: bool
    reposts: bool


class FilteredPaging(Paging, Filter):
    pass


def path_segment(name: str, value: str) -> str:
    """Refuses an id that would lead to another route. Proxies resolve `..` even if it is encoded."""
    if not value or {".", ".."} & set(re.split(r"[/\\]", value.removeprefix("ext:"))):
        raise ValueError(f"{name} cannot be empty or have . or .. as a segment: {value!r}")
    return quote(value, safe="")


def path_and_query(template: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Parameters fill the path, or else the query. There, any collection repeats its parameter."""
    parts, query = {}, {}
    for name, value in parameters.items():
        if value is None:
            continue
        if f"{{{name}}}" in template:
            parts[name] = path_segment(name, str(value))
        else:
            is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
            query[name] = list(value) if is_collection else value
    try:
        return template.format(**parts), query
    except KeyError as name:
        raise TypeError(f"{template} needs the parameter {name}") from None
