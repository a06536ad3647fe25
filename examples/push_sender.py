#!/usr/bin/env python3
"""A webhook endpoint that turns Fanline's events into push messages. Replace `push` with your own.

It needs the two secrets that the server has, FANLINE_WEBHOOKS_SECRET and FANLINE_AUTH_SECRET.

pip install standardwebhooks ./clients/python
python3 examples/push_sender.py 7600 http://127.0.0.1:7410
FANLINE_WEBHOOKS_URL=http://127.0.0.1:7600/ fanline serve
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from fanline import Fanline, mint_token
from fanline.schema import Event

ACTIONS = {
    "like": "liked your post",
    "repost": "reposted your post",
    "follow": "followed you",
    "reply": "replied to your post",
    "mention": "mentioned you",
    "quote": "quoted your post",
    "follow_request": "asked to follow you",
    "follow_accepted": "accepted your request",
}


def push(user: str, title: str, body: str | None) -> None:
    """A real sender would queue a call to APNs or FCM here, for each of the user's devices."""
    print(json.dumps({"to": user, "title": title, "body": body}), flush=True)


def notify(user: str, position: str) -> None:
    # The event may be old. The user's own list has its item only if they may still see that.
    # If this read fails, so does the call, and Fanline makes it again.
    page = fanline.as_user(user).notifications_page(since_id=str(int(position) - 1), limit=50)
    for item in page["items"]:
        if item["id"] == position:
            actor, others, post = item["actors"][0], item["actor_count"] - 1, item["post"]
            who = (actor["name"] or actor["id"]) + (f" and {others} more" if others else "")
            action = ACTIONS.get(item["type"], "has news for you")
            push(user, f"{who} {action}", post["text"] if post else None)


class Handler(BaseHTTPRequestHandler):
    timeout = 10
    # Keep this in your database, so that a repeat is also recognised after a restart.
    last_position = 0

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            events: list[Event] = webhook.verify(body, dict(self.headers))["items"]
        except WebhookVerificationError:
            return self.send_error(401)
        for event in events:
            if int(event["position"]) <= Handler.last_position:
                continue
            if event["type"] == "gap":
                # Only push messages are lost. Users still find these notifications in their lists.
                self.log_error("the events up to %s are lost", event["position"])
            for user in event["notify"]:
                notify(user, event["position"])
            Handler.last_position = int(event["position"])
        self.send_response_only(204)
        self.end_headers()


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 7600
    url = sys.argv[2] if sys.argv[2:] else "http://127.0.0.1:7410"
    webhook = Webhook(os.environ["FANLINE_WEBHOOKS_SECRET"])
    secret = os.environ["FANLINE_AUTH_SECRET"]
    fanline = Fanline(url, lambda: mint_token(secret, "push_sender", scope="admin"))
    # This server takes one call at a time, so a retry never overtakes the call that it repeats.
    server = HTTPServer(("127.0.0.1", port), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
