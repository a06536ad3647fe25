"""The server's webhooks, as the `standardwebhooks` package and the example endpoint receive them."""

import base64
import http.server
import json
import queue
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime

import httpx
import pytest
from servers import PROGRAM, ROOT, SECRET, Server
from standardwebhooks import Webhook, WebhookVerificationError

from fanline import Fanline, mint_token

OLD, NEW, OTHER = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(1, 4))
# Only a test that fails waits for so long.
PATIENCE_SECONDS = 60


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "data")
    yield server
    server.kill()


def users(server, *ids):
    admin = Fanline(f"http://{server.address}", mint_token(SECRET, "root", scope="admin"))
    return [admin.as_user(id) for id in ids]


def like(user, post):
    user.call("PUT /v1/posts/{id}/like", id=post["post_id"])


class PushSender:
    """The example as a process, which the server calls."""

    def __init__(self, server):
        command = [
            sys.executable,
            ROOT / "examples/push_sender.py",
            "0",
            f"http://{server.address}",
        ]
        env = {"FANLINE_AUTH_SECRET": SECRET, "FANLINE_WEBHOOKS_SECRET": NEW}
        self.process = subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.server, self.lines = server, queue.Queue()
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        self.settings = {"FANLINE_WEBHOOKS_URL": self.url, "FANLINE_WEBHOOKS_SECRET": NEW}
        threading.Thread(target=self.read_lines, daemon=True).start()

    def read_lines(self):
        for line in self.process.stdout:
            self.lines.put(line)

    def messages(self):
        """All messages since the last call. Events come in order, so a last mention marks their end."""
        [last] = users(self.server, "last")
        last.post({"text": "the end", "mentions": ["nobody"]})
        found = []
        while (message := json.loads(self.lines.get(timeout=PATIENCE_SECONDS)))["to"] != "nobody":
            found.append((message["to"], message["title"], message["body"]))
        return found

    def stop(self):
        """Returns what it has logged."""
        self.process.kill()
        self.process.wait()
        return self.process.stderr.read()


@pytest.fixture
def sender(server):
    sender = PushSender(server)
    try:
        server.restart(**sender.settings)
        yield sender
    finally:
        print(sender.stop())


def test_the_example_makes_a_message_for_each_kind_of_notification(server, sender):
    ana, bo, cy = users(server, "ana", "bo", "cy")
    bo.call("PATCH /v1/me", {"name": "Bo"})
    cy.call("PATCH /v1/me", {"locked": True})
    run = ana.post({"text": "10 km"})
    like(bo, run)
    bo.call("PUT /v1/posts/{id}/repost", id=run["post_id"])
    bo.post({"text": "Well run", "reply_to": run["post_id"], "mentions": ["ana", "cy"]})
    bo.post({"text": "Look", "quote_of": run["post_id"]})
    bo.follow("ana")
    ana.follow("cy")
    assert sender.messages() == [
        ("ana", "Bo liked your post", "10 km"),
        ("ana", "Bo reposted your post", "10 km"),
        ("ana", "Bo replied to your post", "Well run"),
        ("cy", "Bo mentioned you", "Well run"),
        ("ana", "Bo quoted your post", "Look"),
        ("ana", "Bo followed you", None),
        ("cy", "ana asked to follow you", None),
    ]
    cy.call("PUT /v1/me/followers/{id}", id="ana")
    like(cy, run)
    assert sender.messages() == [
        ("ana", "cy accepted your request", None),
        ("ana", "cy and 1 more liked your post", "10 km"),
    ]


def test_the_example_is_silent_about_a_muted_actor_and_a_hidden_mention(server, sender):
    ana, bo, cy = users(server, "ana", "bo", "cy")
    run = ana.post({"text": "10 km"})
    ana.call("PUT /v1/me/mutes/{id}", id="bo")
    like(bo, run)
    like(cy, run)
    bo.follow("cy")
    cy.post({"text": "For followers", "visibility": "followers", "mentions": ["ana", "bo"]})
    assert sender.messages() == [
        ("ana", "cy liked your post", "10 km"),
        ("cy", "bo followed you", None),
        ("bo", "cy mentioned you", "For followers"),
    ]


def test_the_example_sends_only_what_the_user_may_still_see(server, sender):
    ana, bo, cy, di, ed = users(server, "ana", "bo", "cy", "di", "ed")
    sender.process.send_signal(signal.SIGSTOP)
    deleted, hidden, _ = (
        bo.post({"text": text, "mentions": ["ana"]}) for text in ["deleted", "hidden", "kept"]
    )
    bo.call("DELETE /v1/posts/{id}", id=deleted["post_id"])
    bo.call("PATCH /v1/posts/{id}", {"visibility": "private"}, id=hidden["post_id"])
    cy.follow("ana")
    cy.call("PUT /v1/me/blocks/{id}", id="ana")
    di.follow("ana")
    ana.call("PUT /v1/me/blocks/{id}", id="di")
    ed.follow("ana")
    ana.call("PUT /v1/me/mutes/{id}", id="ed")
    run = ana.post({"text": "10 km"})
    undoing, suspended, erased = users(server, "undoing", "suspended", "ext:..")
    for user in undoing, suspended, erased:
        like(user, run)
    undoing.call("DELETE /v1/posts/{id}/like", id=run["post_id"])
    ana.call("PUT /v1/admin/users/{id}/suspension", id="suspended")
    erased.call("DELETE /v1/me")
    sender.process.send_signal(signal.SIGCONT)
    assert sender.messages() == [("ana", "bo mentioned you", "kept")]


def test_the_example_passes_over_a_repeat_and_refuses_another_secret(server, sender):
    [bo] = users(server, "bo")
    bo.follow("ana")
    assert sender.messages() == [("ana", "bo followed you", None)]
    admin = Fanline(f"http://{server.address}", mint_token(SECRET, "root", scope="admin"))
    [follow] = (it for it in admin.call("GET /v1/admin/events")["items"] if it["type"] == "follow")

    def call(secret, event):
        body, now = json.dumps({"items": [event]}), datetime.now(UTC)
        headers = {
            "webhook-id": "msg_1",
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign("msg_1", now, body),
        }
        return httpx.post(sender.url, content=body, headers=headers, trust_env=False).status_code

    assert call(NEW, follow) == 204
    assert call(OTHER, {**follow, "position": "9000000000000000000"}) == 401
    assert sender.messages() == []


def test_the_example_logs_a_gap_and_goes_on(server, sender, tmp_path):
    # A dump has no events, so an endpoint that was behind gets a gap from the restored store.
    [bo] = users(server, "bo")
    server.restart()
    bo.follow("ana")
    dump = subprocess.check_output([PROGRAM, "export", "--data", server.data], env={})
    server.data = tmp_path / "restored"
    subprocess.run(
        [PROGRAM, "import", "dump", "-", "--data", server.data], input=dump, env={}, check=True
    )
    server.restart(**sender.settings)
    bo.follow("cy")
    assert sender.messages() == [("cy", "bo followed you", None)]
    assert sender.stop().count("are lost") == 1


@pytest.fixture
def endpoint():
    """The address of an endpoint that takes every call, and a queue of their bodies and headers."""
    calls = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            calls.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response_only(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}/", calls
        receiver.shutdown()


def secrets_that_verify(body, headers):
    def verifies(secret):
        try:
            Webhook(secret).verify(body, headers)
        except WebhookVerificationError:
            return False
        return True

    return [secret for secret in (OLD, NEW, OTHER) if verifies(secret)]


def test_standardwebhooks_verifies_calls_before_during_and_after_a_rotation(server, endpoint):
    url, calls = endpoint
    [bo] = users(server, "bo")
    for user, secrets, expected in [
        ("before", {"FANLINE_WEBHOOKS_SECRET": OLD}, [OLD]),
        (
            "during",
            {"FANLINE_WEBHOOKS_SECRET": NEW, "FANLINE_WEBHOOKS_PREVIOUS_SECRET": OLD},
            [OLD, NEW],
        ),
        ("après", {"FANLINE_WEBHOOKS_SECRET": NEW}, [NEW]),
    ]:
        server.restart(FANLINE_WEBHOOKS_URL=url, **secrets)
        bo.follow(user)
        # After a restart, the server may first repeat the call that it made before it.
        body = b""
        while user.encode() not in body:
            body, headers = calls.get(timeout=PATIENCE_SECONDS)
        assert secrets_that_verify(body, headers) == expected
        assert secrets_that_verify(body.replace(b'"bo"', b'"cy"'), headers) == []
        [event] = Webhook(expected[0]).verify(body, headers)["items"]
        assert (event["type"], event["user_id"], event["notify"]) == ("follow", "bo", [user])
