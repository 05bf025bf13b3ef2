"""`reflexion serve` and `reflexion mcp`, with their export of spans and metrics."""

import os
import secrets
import signal
import socket
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from filelock import FileLock

from langgraph_reflexion.cli.objects import served_learner
from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.tokens import TOKENS
from langgraph_reflexion.memory.locations import REVIEWER_TOKEN, is_server
from langgraph_reflexion.service import create_app
from langgraph_reflexion.service.access import HOSTS, checked_tokens, is_loopback
from langgraph_reflexion.service.tools import Agent, create_server, readable_stdin

_OTLP = {"http/protobuf": "http", "grpc": "grpc"}
_KINDS = {"trace": "Span", "metric": "Metric"}


def main(options: Namespace) -> int:
    """Serve the HTTP routes, MCP and the console."""
    import uvicorn  # after the service, which names the extra if it is missing

    host, tokens = options.host, checked_tokens(None)
    if not tokens and not is_loopback(host):
        raise InputError(
            f"Anyone who reaches {host!r} could read and change lessons. Set {TOKENS}."
        )
    with (
        _listening(host, options.port) as listener,
        exporting(),
        served_learner(options) as learner,
    ):
        secret = None if tokens else _reviewer_secret(options.memory)
        hosts = [host, *os.environ.get(HOSTS, "").split(",")]
        app = create_app(learner, hosts=hosts, reviewer_secret=secret)
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}"
        # A browser sends the part after # to no server.
        link = f"{address}/#token={secret}" if secret else f"{address}/"
        Terminal(stderr=True).line(f"The console is at {link}\nMCP is at {address}/mcp")
        # The access log would hold what reviewers search for.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, timeout_graceful_shutdown=15
        )
        # uvicorn finishes its requests and then signals again. The store must still be closed.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        uvicorn.Server(config).run([listener])
    return 0


def mcp(options: Namespace) -> int:
    """Serve the MCP tools over standard input and output."""
    with exporting(), served_learner(options) as learner:
        learner.memory.warm_up()
        with readable_stdin():
            create_server(lambda _: Agent(learner)).run("stdio")
    return 0


def _reviewer_secret(memory: str) -> str:
    """The secret in the console's link. A folder keeps it, so that the link outlasts a restart."""
    if is_server(memory):
        return secrets.token_urlsafe(32)
    file = Path(memory).expanduser() / REVIEWER_TOKEN
    with FileLock(file.parent / "locks/token"):  # replicas may start together
        file.touch(0o600)
        if not file.read_bytes().strip():
            file.write_text(secrets.token_urlsafe(32))
        return file.read_text().strip()


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


@contextmanager
def exporting() -> Iterator[None]:
    """Export spans and metrics within the block, if an exporter or an endpoint is named."""
    spans, meters = list(_exporters("trace")), list(_exporters("metric"))
    if not (spans or meters):
        yield
        return
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if "service.name=" not in _setting("RESOURCE_ATTRIBUTES"):
        os.environ.setdefault("OTEL_SERVICE_NAME", "reflexion")
    with ExitStack() as stack:
        trace.set_tracer_provider(tracing := TracerProvider())
        stack.callback(tracing.shutdown)
        for exporter in spans:
            tracing.add_span_processor(BatchSpanProcessor(exporter))
        metering = MeterProvider([PeriodicExportingMetricReader(x) for x in meters])
        metrics.set_meter_provider(metering)
        stack.callback(metering.shutdown)
        yield


def _exporters(signal: str) -> Iterator[Any]:
    """A signal's exporters. An unknown one only warns, as it may be an editor's own setting."""
    if _setting("SDK_DISABLED").lower() == "true":
        return
    kind, own = _KINDS[signal], f"{signal.upper()}S"
    endpoint, protocol = (
        _setting(f"EXPORTER_OTLP_{own}_{name}") or _setting(f"EXPORTER_OTLP_{name}")
        for name in ("ENDPOINT", "PROTOCOL")
    )
    named = _setting(f"{own}_EXPORTER").lower() or ("otlp" if endpoint else "none")
    for name in map(str.strip, named.split(",")):
        if name == "otlp" and (transport := _OTLP.get(protocol or "http/protobuf")):
            module = f"opentelemetry.exporter.otlp.proto.{transport}.{signal}_exporter"
            yield resolve_name(f"{module}:OTLP{kind}Exporter")()
        elif name == "console":  # standard output is MCP's
            module = f"opentelemetry.sdk.{'trace' if signal == 'trace' else 'metrics'}.export"
            yield resolve_name(f"{module}:Console{kind}Exporter")(out=sys.stderr)
        elif name != "none":
            lacking = protocol if name == "otlp" else name
            Terminal(stderr=True).line(
                f"No {signal}s are sent by {lacking}, which is not supported."
            )


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()
