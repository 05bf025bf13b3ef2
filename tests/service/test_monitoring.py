"""Spans, metrics and LangSmith's metadata, from the loop, the middleware and the service."""

import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.tracers import LangChainTracer
from langsmith import Client
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from langgraph_reflexion.cli import serve
from langgraph_reflexion.core import telemetry
from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run
from tests.support.servers import ServeCommand
from tests.support.service import chat, serving

TASK, ANSWER = "My secret question?", "A secret answer."


@pytest.fixture
def spans(monkeypatch):
    """With a provider of its own, since the global one can be set only once."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", provider.get_tracer("test"))
    return exporter.get_finished_spans


def in_the_loop(store, **options):
    run(
        create_reflexion(ScriptedChatModel([ANSWER]), lambda _: True, memory=store), TASK, **options
    )


def with_the_middleware(store, **options):
    lessons = LessonMiddleware(store, evaluators=lambda _: True)
    create_agent(ScriptedChatModel([ANSWER]), [], middleware=[lessons]).invoke(
        {"messages": TASK}, **options
    )
    lessons.flush()


def through_the_service(store):
    with serving(store) as client:
        run_id = client.post("/v1/recall", json={"task": TASK}).json()["run_id"]
        client.post(
            "/v1/learn", json={"messages": chat(TASK, ANSWER), "run_id": run_id, "passed": True}
        )


@pytest.mark.parametrize("way", [in_the_loop, with_the_middleware, through_the_service])
@pytest.mark.parametrize("asked", [False, True])
def test_each_way_in_has_the_same_spans_with_text_only_when_asked(
    store, spans, way, asked, monkeypatch
):
    monkeypatch.setenv(telemetry.CAPTURE_TEXT, str(asked))
    id = store.add("Keep the secret.").id
    way(store)
    recall, attempt, learn = found = spans()
    assert [x.name for x in found] == ["reflexion.recall", "reflexion.attempt", "reflexion.learn"]
    assert len({x.attributes["reflexion.run_id"] for x in found}) == 1
    assert [x.attributes["reflexion.lesson_ids"] for x in (recall, attempt)] == [(id,)] * 2
    assert [x.attributes["reflexion.passed"] for x in (attempt, learn)] == [True] * 2
    assert ("secret" in "".join(x.to_json() for x in found)) == asked


def test_a_span_names_the_holdouts_arm_and_only_the_class_of_an_error(store, spans):
    learner, store.holdout = Learner(store), 0.5
    id = store.add("Be brief.", trial=True).id
    for _ in range(40):
        learner.learn(chat(TASK), advice=learner.recall(TASK))
    arms = {
        (x.attributes["reflexion.arm"], x.attributes.get("reflexion.withheld"))
        for x in spans()
        if "attempt" in x.name
    }
    assert arms == {("none", None), ("shown", None), ("withheld", id)}
    with pytest.raises(KeyError):
        Learner(store, sources=[lambda x: {}[x.trace["task"]]]).learn(chat(TASK))
    assert (spans()[-1].attributes["reflexion.error"], "secret" in spans()[-1].to_json()) == (
        "KeyError",
        False,
    )


@pytest.mark.parametrize("way", [in_the_loop, with_the_middleware])
def test_a_langsmith_trace_gets_the_same_metadata(store, way):
    id, client = store.add("Be brief.").id, Mock(spec=Client)
    way(store, config={"callbacks": [LangChainTracer(client=client)]})
    sent = [call.kwargs["extra"]["metadata"] for call in client.update_run.call_args_list]
    assert ([id], "none") in [(x.get("reflexion.lesson_ids"), x.get("reflexion.arm")) for x in sent]


@pytest.mark.slow
def test_the_command_sends_spans_and_metrics_to_a_collector_and_no_text(tmp_path):
    received = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received[self.path] = received.get(self.path, b"") + body
            self.send_response(200), self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        named = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        with (
            ServeCommand(tmp_path, environment=named) as served,
            httpx.Client(base_url=served.url, timeout=120) as client,
        ):
            client.post("/v1/recall", json={"task": TASK})
            client.post(
                "/v1/learn", json={"messages": chat(TASK, ANSWER), "feedback": "No secrets."}
            )
            client.headers["Authorization"] = f"Bearer {served.reviewer_token}"
            assert client.get("/v1/lessons", params={"text": "secret"}).json()["total"] == 1
            served.send(signal.SIGTERM)
            assert served.process.wait(60) == 0
        collector.shutdown()
    for name in (b"recall.duration", b"attempt.duration", b"learn.duration", b"learned"):
        assert b"reflexion." + name in received["/v1/metrics"]
    assert (
        b"reflexion.recall" in received["/v1/traces"],
        b"secret" in b"".join(received.values()),
    ) == (True, False)


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, [[], []]),
        ({"EXPORTER_OTLP_ENDPOINT": "URL"}, [["http"], ["http"]]),
        ({"EXPORTER_OTLP_ENDPOINT": "URL", "TRACES_EXPORTER": "none"}, [[], ["http"]]),
        ({"EXPORTER_OTLP_ENDPOINT": "URL", "SDK_DISABLED": "TRUE"}, [[], []]),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "URL"}, [["http"], []]),
        (
            {"EXPORTER_OTLP_METRICS_ENDPOINT": "URL", "EXPORTER_OTLP_PROTOCOL": "grpc"},
            [[], ["grpc"]],
        ),
        (
            {"TRACES_EXPORTER": "console", "METRICS_EXPORTER": "prometheus, console"},
            [["sdk"], ["sdk"]],
        ),
    ],
)
def test_the_standard_variables_choose_the_exporters(settings, sent, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        for name, value in settings.items():
            monkeypatch.setenv(f"OTEL_{name}", value.replace("URL", url))
        found = [list(serve._exporters(signal)) for signal in ("trace", "metric")]
        for exporter in (exporter for own in found for exporter in own):
            exporter.shutdown()
    kinds = {"http", "grpc", "sdk"}
    assert [[y for x in own for y in kinds & {*x.__module__.split(".")}] for own in found] == sent


def test_a_private_namespace_does_not_name_its_owner(store, spans):
    Learner(store.scoped("user:ann%40example.test/shop")).recall(TASK)
    (span,) = spans()
    assert (span.attributes["reflexion.namespace"][-5:], "ann" in span.to_json()) == (
        "/shop",
        False,
    )
