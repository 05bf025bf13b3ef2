"""Send the service's spans and metrics where OpenTelemetry's standard variables say."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any

from langgraph_reflexion.cli.terminal import Terminal

_OTLP = {"http/protobuf": "http", "grpc": "grpc"}
_KINDS = {"trace": "Span", "metric": "Metric"}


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
