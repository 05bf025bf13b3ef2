"""evaluator: grade the latest attempt."""

from copy import deepcopy
from statistics import fmean

from langgraph_reflexion.nodes.evaluators.grading import distinct
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.parts import Parts
from langgraph_reflexion.nodes.result import AttemptRecord, ScoreRecord
from langgraph_reflexion.nodes.state import State, Update, replaced
from langgraph_reflexion.nodes.support.meter import current_meter, total
from langgraph_reflexion.nodes.support.quiet import quietly
from langgraph_reflexion.nodes.support.steps import Steps


def evaluator(parts: Parts, state: State) -> Steps[Update]:
    if state["progress"]["error"]:  # the actor failed, so there is nothing new to grade
        return {}
    record = state["attempts"][-1]
    graders = [grader for grader in parts.graders if grader.applies(state["run"]["data"])]
    groups: dict[str, list[ScoreRecord]] = {}
    with quietly():
        # Every check runs, so that one retry can fix everything.
        for grader in graders:
            if not grader.is_judge:
                groups[grader.name] = yield from grader.grade(as_attempt(state, record))
        checks_passed = all(score["passed"] for group in groups.values() for score in group)
        for grader in graders:
            if grader.is_judge and checks_passed:
                groups[grader.name] = yield from grader.grade(as_attempt(state, record))
            elif grader.is_judge:
                groups[grader.name] = [grader.skipped()]

    scores = [score for grader in graders for score in groups[grader.name]]
    for score, name in zip(scores, distinct([score["name"] for score in scores]), strict=True):
        score["name"] = name
    errors = [score["feedback"] for score in scores if score["status"] == "error"]
    means = [fmean(score["value"] or 0 for score in group) for group in groups.values()]
    verdict = {
        "passed": all(score["passed"] for score in scores),
        "score": None if errors else fmean(means),
        "scores": scores,
    }
    emit("scored", state, record["number"], **verdict)
    usage = total(record["usage"], current_meter().usage)
    return {
        "attempts": replaced(state, record, usage=usage, **verdict),
        "progress": {"error": " ".join(errors) or None},
    }


def as_attempt(state: State, record: AttemptRecord) -> Attempt:
    """A copy for one evaluator, which can then change nothing for the next."""
    run = state["run"]
    return Attempt(
        task=run["task"],
        messages=list(state["messages"]),
        answer=record["answer"],
        data=deepcopy(run["data"]),
        trajectory=deepcopy(record["trajectory"]),
        artifacts=deepcopy(record["artifacts"]),
        number=record["number"],
        threshold=run["settings"]["threshold"],
    )
