"""`create_feedback`: learn from what someone says about a result, however much later."""

from functools import partial

from langgraph.graph import START, StateGraph

from langgraph_reflexion.core.steps import Inline
from langgraph_reflexion.graphs.reflexion import Graph, Reflector, as_reflector
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learner import as_learner, checked_reach
from langgraph_reflexion.memory.learning.context import FeedbackReach
from langgraph_reflexion.nodes.feedback import (
    FeedbackInput,
    FeedbackOutput,
    FeedbackState,
    feedback,
)
from langgraph_reflexion.nodes.policy import Policy, Tenant


def create_feedback(
    reflector: Reflector,
    memory: LessonStore | Learner,
    *,
    reach: FeedbackReach = "similar",
    policy: Policy | None = None,
    tenant: Tenant | None = None,
) -> Graph:
    """Build a graph from `{"reflexion": result, "feedback": text}` to the stored `lesson`.

    The lesson goes into the result's namespace. The same feedback sent twice makes one lesson.
    For an agent with `LessonMiddleware`, send its `messages` in place of `reflexion`. Feedback on
    a user's run reaches only that user, unless `by` names who on your team gave it.

    Args:
        reflector: A model, its name, or a function as in `create_reflexion`.
        reach: `similar` reflects on the feedback, for similar tasks. `all` keeps it word for word
            as a house rule.
        policy: Caps the input's size, for a graph that strangers can call.
        tenant: As in `LessonMiddleware`.
    """
    learner = as_learner(memory, None, checked_reach("reach", reach))
    learn = partial(feedback, learner, as_reflector(reflector), policy, tenant)
    graph = StateGraph(FeedbackState, input_schema=FeedbackInput, output_schema=FeedbackOutput)
    graph.add_node("learn", Inline("learn", learn)).add_edge(START, "learn")
    return graph.compile(name="feedback")
