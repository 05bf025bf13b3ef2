"""evaluator: grade the latest attempt."""

from statistics import fmean

from langgraph_reflexion.core.result import ScoreRecord
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.models.meter import current_meter, total
from langgraph_reflexion.nodes.evaluators.grading import distinct
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.quiet import quietly
from langgraph_reflexion.nodes.state import State, Update, as_attempt, replaced


def evaluator(loop: Loop, state: State) -> Steps[Update]:
    if state["progress"]["error"]:  # the actor failed, so there is nothing new to grade
        return {}
    record = state["attempts"][-1]
    if record["scores"]:  # the reply was empty, and the actor node has failed it
        return {}
    graders = [grader for grader in loop.graders if grader.applies(state["run"]["data"])]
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
