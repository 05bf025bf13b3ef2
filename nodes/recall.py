"""recall: fetch the lessons for the next attempt."""

from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.result import RecalledLesson, failures
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.parts import Parts
from langgraph_reflexion.nodes.remembering import in_memory
from langgraph_reflexion.nodes.state import State, Update, latest_failure


def recall(parts: Parts, state: State) -> Steps[Update]:
    run, attempts = state["run"], state["attempts"]
    if parts.memory is None:
        return {}
    failed = failures(latest_failure(state)) if attempts else []
    mistakes = [(score["name"], key) for score in failed for key in score["mistakes"]]

    def fetch(store: LessonStore) -> list[Lesson]:
        return store.recall(
            run["task"], task_id=run["task_id"], mistakes=mistakes, experiment=not attempts
        )

    try:
        found = yield from in_memory(parts.memory, run["settings"]["namespace"], fetch)
    except Exception as error:
        warn(f"Memory is unavailable, so this run goes on without it. {describe(error)}")
        return {"progress": {"memory_down": True}}
    lessons: list[RecalledLesson] = [
        {"id": x.id, "kind": x.kind, "status": x.status, "text": x.text} for x in found
    ]
    emit("recalled", state, len(attempts) + 1, lessons=lessons)
    return {"progress": {"lessons": lessons}}
