#!/usr/bin/env python3
"""A ranker for Fanline. Replace `score` with your own model.

python3 examples/ranker.py 7500
FANLINE_RANKING_URL=http://127.0.0.1:7500/ fanline serve
"""

import json
import math
import sys
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def score(post: dict[str, Any], now: float) -> float:
    """Favours friends, talk and pictures, and halves with every day of age."""
    created = datetime.fromisoformat(post["created_at"].replace("Z", "+00:00"))
    days = (now - created.timestamp()) / 86_400
    appeal = 1 + 4 * post["affinity"] + post["reply_count"] + min(post["media_count"], 1)
    return math.log2(appeal) - days


class Handler(BaseHTTPRequestHandler):
    # Without these, each call costs a new connection, or 40 ms of waiting for an ACK.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        # Users' `data` may hold numbers with more digits than Python's int() takes.
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])), parse_int=float)
        now = time.time()
        body = json.dumps({"scores": [score(post, now) for post in request["candidates"]]})
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7500), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
