"""Runs against the debug build of the server."""

import email.utils
import http.server
import json
import pickle
import socket
import threading
import time

import httpx
import pytest
from servers import ROOT, SECRET, Server

from fanline import Fanline, FanlineError, mint_token


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path, FANLINE_AUTH_AUDIENCE="feed")
    yield server
    server.kill()


def client(address, user, **claims):
    return Fanline(f"http://{address}", lambda: mint_token(SECRET, user, audience="feed", **claims))


@pytest.mark.parametrize("odd", ["é/?#% {id}", "a..b/..."])
def test_tokens_odd_ids_pages_and_errors(server, odd):
    ana, admin = client(server.address, "ana"), client(server.address, "root", scope="admin")
    ana.follow(odd)
    for text in "abcde":
        admin.as_user(odd).post({"text": text})
    assert [item["text"] for item in ana.items("GET /v1/feed/home", limit=2)] == list("edcba")
    assert list(ana.home()) == ana.home_page()["items"]
    assert ana.user(odd)["post_count"] == 5
    with pytest.raises(FanlineError) as refusal:
        client(server.address, "ana", scope="read").post({"text": "hi"})
    assert (refusal.value.status, refusal.value.code) == (403, "forbidden")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), str(copy), copy.code) == (FanlineError, str(refusal.value), "forbidden")
    with pytest.raises(TypeError, match="needs the parameter 'id'"):
        ana.call("GET /v1/users/{id}", id=None)
    assert "fanline_open_streams 0" in admin.call("GET /metrics")
    first, again = (ana.post({"text": "hi"}, idempotency_key="日") for _ in range(2))
    assert first == again


def test_an_id_that_would_name_another_route_or_user_is_refused_before_anything_is_sent():
    nowhere = Fanline("http://127.0.0.1:1", "no", retries=0)
    for unsafe in ["", ".", "..", "../../me", "a/./b", "a\\..", "ext:..", "ext:../../me"]:
        with pytest.raises(ValueError, match="segment"):
            nowhere.call("DELETE /v1/me/following/{id}", id=unsafe)
    for missing in [None, ""]:
        with pytest.raises(ValueError, match="as_user needs"):
            nowhere.as_user(missing)


@pytest.fixture
def faulty_proxy(server):
    """Answers each request with the next of `faults`, and passes it on when there is none."""
    faults = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if faults:
                status, headers = faults.pop(0)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                return
            url = f"http://{server.address}{self.path}"
            with httpx.stream("GET", url, headers=dict(self.headers)) as answer:
                self.send_response(answer.status_code)
                self.send_header("Content-Type", answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(next(answer.iter_bytes()))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{proxy.server_port}", faults
        proxy.shutdown()


def test_calls_and_streams_outlast_a_proxys_faults_and_heed_a_date(faulty_proxy):
    address, faults = faulty_proxy
    ana = client(address, "ana")
    for status in [408, 500, 520, 524]:
        faults.append((status, {}))
        assert ana.user("ana")["id"] == "ana"
    faults.append((501, {}))
    with pytest.raises(FanlineError, match="501"):
        ana.user("ana")

    until = int(time.time()) + 2
    faults.append((503, {"Retry-After": email.utils.formatdate(until, usegmt=True)}))
    ana.user("ana")
    assert time.time() >= until

    faults.extend([(408, {}), (500, {}), (522, {})])
    assert next(ana.stream(last_event_id="9000000000000000000"))["type"] == "reset"


def test_httpx_reads_an_event_as_one_line_whatever_separators_its_text_has(server):
    text = "a\u2028b\u2029c\x85d\x0b\x1ce"
    client(server.address, "ana").post({"text": text, "data": {"key": text}})
    headers = {"Authorization": f"Bearer {mint_token(SECRET, 'ana', audience='feed')}"}
    url = f"http://{server.address}/v1/feed/home/stream?since_id=0"
    with httpx.stream("GET", url, headers=headers) as answer:
        line = next(line for line in answer.iter_lines() if line.startswith("data: "))
    item = json.loads(line.removeprefix("data: "))
    assert (item["text"], item["data"]) == (text, {"key": text})


def test_a_stream_that_cannot_begin_says_why():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(httpx.ConnectError):
            next(Fanline(f"http://127.0.0.1:{closed.getsockname()[1]}", "no", retries=1).stream())


def test_a_post_whose_answer_is_lost_is_sent_again_and_made_once(server):
    host, port = server.address.split(":")
    proxy, answers = socket.create_server(("127.0.0.1", 0)), []

    def relay():
        for passes_on in (False, False, True):
            with proxy.accept()[0] as near, socket.create_connection((host, port)) as far:
                request = b""
                while not request.endswith(b'"}'):
                    request += near.recv(65536)
                far.sendall(request)
                answers.append(far.recv(65536))
                near.sendall(answers[-1] if passes_on else b"")

    threading.Thread(target=relay, daemon=True).start()
    made = client(f"127.0.0.1:{proxy.getsockname()[1]}", "ana").post({"text": "once"})
    assert [answer[9:12] for answer in answers] == [b"201"] * 3
    assert list(client(server.address, "ana").items("GET /v1/users/{id}/posts", id="ana")) == [made]


def test_a_stream_resumes_across_a_crash_and_the_end_of_its_token(server):
    ana, bo = client(server.address, "ana", ttl_seconds=2), client(server.address, "bo")
    ana.follow("bo")
    stream = ana.stream(since_id=ana.home_page()["newest_id"])
    first = bo.post({"text": "one\n\n\u2028\x85two"})
    item = {**first, "reason": "following"}
    assert next(stream) == {"id": first["post_id"], "type": "post", "data": item}

    server.kill()
    threading.Timer(0.3, server.start).start()
    second = bo.post({"text": "while it was down"})
    bo.call("DELETE /v1/posts/{id}", id=first["post_id"])
    assert next(stream)["id"] == second["post_id"]
    assert next(stream)["data"] == {"post_id": first["post_id"]}
    time.sleep(2.5)
    third = bo.post({"text": "with another token"})
    assert next(stream)["id"] == third["post_id"]
    stream.close()
    with pytest.raises(FanlineError, match="Authorization"):
        next(Fanline(f"http://{server.address}", "no").stream())


def test_two_ids_in_a_path_lists_and_filters(server):
    admin = client(server.address, "root", scope="admin")
    admin.call("PUT /v1/admin/channels/{id}/members/{user}", id="a/b", user="c,d")
    assert [it["id"] for it in admin.items("GET /v1/channels/{id}/members", id="a/b")] == ["c,d"]
    assert [it["id"] for it in admin.items("GET /v1/users", ids=["c,d", "e"])] == ["c,d", "e"]
    first = admin.post({"text": "first"})["post_id"]
    for kind in ["run", "swim", "ride"]:
        admin.post({"text": kind, "kind": kind})
    admin.post({"text": "reply", "kind": "ride", "reply_to": first})
    assert [it["text"] for it in admin.home(kind=["run", "ride"], replies=False)] == ["ride", "run"]
    assert next(admin.stream(since_id=first, kind="swim"))["data"]["text"] == "swim"


def test_the_guides_example_runs(tmp_path, request, monkeypatch, capsys):
    server = Server(tmp_path)
    request.addfinalizer(server.kill)
    monkeypatch.setenv("FANLINE_AUTH_SECRET", SECRET)
    for block in (ROOT / "docs/integration.md").read_text().split("```python\n")[1:]:
        exec(block.split("```")[0].replace("127.0.0.1:7410", server.address), {})  # noqa: S102
    printed = ["Shipped it.", "And it is live."]
    assert capsys.readouterr().out.splitlines() == printed + printed[::-1]


def test_reads_ask_for_the_largest_position_that_any_answer_has_named(server):
    admin = client(server.address, "root", scope="admin")
    post = admin.as_user("ana").post({"text": "hi"})
    assert admin.position == post["post_id"]
    token, far_ahead = mint_token(SECRET, "ana", audience="feed"), "9000000000000000000"
    ahead = Fanline(f"http://{server.address}", token, retries=0, after=far_ahead)
    ahead.post({"text": "ho"})
    for read in [ahead.home_page, lambda: next(ahead.stream())]:
        with pytest.raises(FanlineError, match="Fanline-After"):
            read()
    assert ahead.position == far_ahead


def test_notifications_are_listed_walked_and_filtered(server):
    ana, bo = client(server.address, "ana"), client(server.address, "bo")
    bo.call("PUT /v1/posts/{id}/like", id=ana.post({"text": "mine"})["post_id"])
    bo.follow("ana")
    since_id = ana.notifications_page()["newest_id"]
    # One more than the largest page, so that a walk needs a cursor.
    posts = [bo.post({"text": str(n), "mentions": ["ana"]}) for n in range(51)]
    assert posts[0]["mentions"] == ["ana"]
    assert [it["post"] for it in ana.notifications(since_id=since_id)] == posts[::-1]
    assert [it["type"] for it in ana.notifications(type=["like", "follow"])] == ["follow", "like"]

    first = ana.notifications_page(limit=1)
    second = ana.notifications_page(limit=2, cursor=first["next_cursor"])
    assert [it["post"]["text"] for it in first["items"] + second["items"]] == ["50", "49", "48"]
    assert first["unread_count"] == 53
    assert [it["type"] for it in ana.notifications_page(type="like")["items"]] == ["like"]
    assert ana.notifications_page(since_id=first["newest_id"])["items"] == []


def test_a_marker_makes_notifications_read_and_never_moves_back(server):
    ana, bo = client(server.address, "ana"), client(server.address, "bo")
    for text in "abc":
        bo.post({"text": text, "mentions": ["ana"]})
    _, middle, oldest = (it["id"] for it in ana.notifications())
    assert ana.marker("notifications") == "0"
    assert ana.set_marker("notifications", middle) == middle
    assert ana.set_marker("notifications", oldest) == middle
    assert (ana.marker("notifications"), ana.marker("home")) == (middle, "0")
    assert [it["unread"] for it in ana.notifications()] == [True, False, False]


def test_only_a_stream_that_asks_gets_notifications_and_events_name_whom_they_notify(server):
    admin = client(server.address, "root", scope="admin")
    ana, bo = admin.as_user("ana"), admin.as_user("bo")
    start = ana.post({"text": "first"})["post_id"]
    bo.call("PUT /v1/posts/{id}/like", id=start)
    [like] = ana.notifications()
    assert next(ana.stream(last_event_id=start, notifications=True)) == {
        "id": like["id"],
        "type": "notification",
        "data": {**like, "unread_count": 1},
    }
    ana.post({"text": "second"})
    assert next(ana.stream(last_event_id=start))["type"] == "post"
    events = admin.call("GET /v1/admin/events", after=start)["items"]
    assert [(it["type"], it["notify"]) for it in events] == [("like", ["ana"]), ("post", [])]
