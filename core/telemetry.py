"""OpenTelemetry spans and metrics, and the same facts for LangSmith.

Only the API is used, so nothing is sent unless the application sets up an exporter.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langsmith.run_helpers import get_current_run_tree
from opentelemetry import metrics, trace

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord, Recalled

CAPTURE_TEXT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_TEXTS = ("task", "answer")
_LABELS = ("arm", "passed", "error")  # few values each, so that they suit a metric

_tracer, _meter = trace.get_tracer("langgraph_reflexion"), metrics.get_meter("langgraph_reflexion")
_SECONDS = {
    name: _meter.create_histogram(
        f"reflexion.{name}.duration",
        "s",
        description,
        explicit_bucket_boundaries_advisory=[0.005 * 2**power for power in range(16)],
    )
    for name, description in (
        ("recall", "Choosing a run's advice"),
        ("attempt", "An attempt, from its advice to its grade"),
        ("learn", "Learning from a run"),
    )
}
_LEARNED = _meter.create_counter("reflexion.learned", "{lesson}", "New lessons and examples")

Facts = dict[str, Any]


@contextmanager
def observed(name: str, began: float | None = None, **facts: Any) -> Iterator[Facts]:
    """Record a block as a span and a duration, with the facts that it adds.

    An error's message may quote a user, so only its class is kept.
    """
    began = began or time.time()
    with _tracer.start_as_current_span(
        f"reflexion.{name}",
        start_time=int(began * 1e9),
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield facts
        except Exception as error:
            facts["error"] = type(error).__name__
            span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            span.set_attributes(attributes := _attributes(facts))
            labels = _attributes({label: facts.get(label) for label in _LABELS})
            _SECONDS[name].record(max(0, time.time() - began), labels)
            if run := get_current_run_tree():
                run.add_metadata(attributes)


def advice_facts(recalled: Recalled) -> Facts:
    """The arm is `none` where there was no draw."""
    holdout = recalled.get("holdout")
    without = holdout and holdout["without"]
    arm = "control" if without == "memory" else "withheld" if without else "shown"
    return {
        "lesson_ids": [lesson["id"] for lesson in recalled["lessons"]],
        "example_ids": [example["id"] for example in recalled.get("examples", ())],
        "arm": arm if holdout else "none",
        "withheld": without,
    }


def note_attempt(run_id: str, attempt: AttemptRecord, began: float | None) -> None:
    graded = attempt["score"] is not None
    facts = {"number": attempt["number"], "score": attempt["score"], "answer": attempt["answer"]}
    facts |= {"passed": attempt["passed"] if graded else None, **advice_facts(attempt)}
    with observed("attempt", began, run_id=run_id, **facts):
        pass


def note_learned(kind: str, status: str) -> None:
    _LEARNED.add(1, _attributes({"kind": kind, "status": status}))


def _attributes(facts: Mapping[str, Any]) -> Facts:
    """The facts as attributes, without users' text or the owner of a private namespace."""
    hidden = () if os.environ.get(CAPTURE_TEXT, "").lower() == "true" else _TEXTS
    if (namespace := facts.get("namespace")) and namespace.startswith("user:"):
        owner, _, name = namespace.partition("/")
        facts = {**facts, "namespace": f"user:{digest(owner)}/{name}"}
    return {
        f"reflexion.{x}": fact for x, fact in facts.items() if fact is not None and x not in hidden
    }
