"""Reads the server's spans with OpenTelemetry's own definitions of the protocol."""

import http.server
import json
import threading

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from servers import SECRET, Server

from fanline import mint_token

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
PARENT = f"00-{TRACE}-{CALLER}-01"


class Backends(http.server.ThreadingHTTPServer):
    """A collector and a ranker."""

    def __init__(self):
        self.exports, self.ranker_headers, self.status = [], [], 200
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def spans(self):
        resources = [it for export in self.exports for it in export.resource_spans]
        return [span for it in resources for scope in it.scope_spans for span in scope.spans]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body, answer = self.rfile.read(int(self.headers["Content-Length"])), b""
        if self.path == "/v1/traces":
            self.server.exports.append(ExportTraceServiceRequest.FromString(body))
        else:
            self.server.ranker_headers.append(self.headers)
            answer = json.dumps({"scores": [1] * len(json.loads(body)["candidates"])}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


@pytest.fixture
def backends():
    with Backends() as backends:
        threading.Thread(target=backends.serve_forever, daemon=True).start()
        yield backends
        backends.shutdown()


@pytest.fixture
def serve(tmp_path, backends, request):
    def serve(**settings):
        ranker = {"FANLINE_RANKING_URL": f"{backends.url}/rank", "FANLINE_RANKING_BUDGET": "10s"}
        server = Server(tmp_path, FANLINE_LOGGING_REQUESTS="all", **ranker, **settings)
        request.addfinalizer(server.process.kill)
        token = mint_token(SECRET, "Sesame", scope="admin")
        api = httpx.Client(
            base_url=f"http://{server.address}", headers={"Authorization": f"Bearer {token}"}
        )
        api.patch("/v1/admin/ranking", json={"mode": "on", "percent": 100, "holdout_percent": 0})
        api.post("/v1/posts", json={"text": "Sesame"})
        return server, api

    return serve


def log_after_stop(server):
    server.process.terminate()
    return server.process.communicate(timeout=30)[1]


def attributes(of):
    return {it.key: it.value.string_value or it.value.int_value for it in of.attributes}


def test_a_requests_stages_are_spans_under_the_callers_and_reach_the_ranker(serve, backends):
    server, api = serve(FANLINE_TRACING_OTLP_URL=backends.url, FANLINE_NODE_NAME="one")
    api.get("/v1/feed/home?mode=ranked", headers={"traceparent": PARENT})
    api.get("/v1/users/Sesame/posts")
    api.get("/healthz")
    assert f"trace_id={TRACE}" in log_after_stop(server)

    spans = {span.name: span for span in backends.spans() if span.trace_id.hex() == TRACE}
    request = spans.pop("GET /v1/feed/home")
    assert (request.parent_span_id.hex(), request.kind) == (CALLER, Span.SPAN_KIND_SERVER)
    assert attributes(request)["http.response.status_code"] == 200
    assert set(spans) == {
        "barrier",
        "reader",
        "timeline",
        "merge",
        "hydrate",
        "rank",
        "call ranker",
    }
    for span in spans.values():
        assert span.parent_span_id == request.span_id
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= request.end_time_unix_nano
    [headers] = backends.ranker_headers
    assert headers["traceparent"] == f"00-{TRACE}-{spans['call ranker'].span_id.hex()}-01"

    roots = [span.name for span in backends.spans() if not span.parent_span_id]
    assert roots == ["PATCH /v1/admin/ranking", "POST /v1/posts", "GET /v1/users/{id}/posts"]
    assert "commit" in [span.name for span in backends.spans()]
    resource = attributes(backends.exports[0].resource_spans[0].resource)
    assert (resource["service.name"], resource["service.instance.id"]) == ("fanline", "one")
    assert "Sesame" not in str(backends.exports)


def test_the_callers_choice_outranks_the_share_that_is_sampled(serve, backends):
    server, api = serve(FANLINE_TRACING_OTLP_URL=backends.url, FANLINE_TRACING_SAMPLE="0")
    api.get("/v1/me", headers={"traceparent": PARENT})
    api.get("/v1/me", headers={"traceparent": f"00-{'1' * 32}-{CALLER}-00"})
    assert log_after_stop(server).count("trace_id=") == 2
    assert {span.trace_id.hex() for span in backends.spans()} == {TRACE}


def test_without_a_collector_a_trace_is_logged_and_passed_on_unless_it_is_malformed(
    serve, backends
):
    server, api = serve()
    for parent in [PARENT, f"00-{'0' * 32}-{CALLER}-01", 'x" forged=1']:
        headers = {"traceparent": parent, "tracestate": "vendor=1"}
        assert api.get("/v1/feed/home?mode=ranked", headers=headers).json()["order"] == "ranked"
    passed = [(it["traceparent"], it["tracestate"]) for it in backends.ranker_headers]
    assert passed == [(PARENT, "vendor=1"), (None, None), (None, None)]
    assert log_after_stop(server).count("trace_id=") == 1


def test_a_caller_chooses_neither_a_spans_name_nor_its_size(serve, backends):
    server, api = serve(FANLINE_TRACING_OTLP_URL=backends.url, FANLINE_TRACING_SAMPLE="0")
    state = ",".join(f"vendor{n}={'x' * 200}" for n in range(30))
    headers = {"traceparent": PARENT, "tracestate": state}
    api.request("X" * 5000, "/v1/me", headers=headers)
    assert api.get("/v1/feed/home?mode=ranked", headers=headers).json()["order"] == "ranked"
    log_after_stop(server)
    assert "_OTHER /v1/me" in [span.name for span in backends.spans()]
    assert max(span.ByteSize() for span in backends.spans()) < 500
    assert not backends.ranker_headers[0]["tracestate"]


def test_a_collector_that_refuses_is_logged_without_its_address(serve, backends):
    backends.status = 403
    server, _ = serve(FANLINE_TRACING_OTLP_URL=f"{backends.url}/v1/traces")
    log = log_after_stop(server)
    assert "could not send spans to tracing.otlp_url" in log
    assert backends.url not in log
    assert server.process.returncode == 0
