"""Writes the synchronous client, which is the asynchronous one without its waiting."""

from pathlib import Path

import unasync  # type: ignore[import-untyped]

PACKAGE = Path(__file__).parent / "src/fanline"
NAMES = {
    "AsyncClient": "Client",
    "AsyncFanline": "Fanline",
    "aclose": "close",
    "aiter_text": "iter_text",
    "aread": "read",
    "asyncio": "time",
}

source, target = PACKAGE / "_async.py", PACKAGE / "_sync.py"
unasync.unasync_files([str(source)], [unasync.Rule(str(source), str(target), NAMES)])
_, code = target.read_text().split("\n", 1)
target.write_text(
    f"# Made from _async.py by clients/generate. Edit that file, not this one.\n{code}"
)
