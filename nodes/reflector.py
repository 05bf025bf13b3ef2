"""The `reflector` node: say what went wrong, and what to do next time."""

from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.models.meter import current_meter, total, warn
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.retrying.prompts import ReflectorContext
from langgraph_reflexion.nodes.retrying.reflecting import reflect
from langgraph_reflexion.nodes.state import State, Update, as_attempt, latest_failure, replaced
from langgraph_reflexion.nodes.streams import emit


def reflector(loop: Loop, state: State) -> Steps[Update]:
    record = latest_failure(state)
    data = state["run"]["data"]
    criteria = [x.criteria for x in loop.graders if x.applies(data) and x.criteria]
    setting = ReflectorContext(loop.instructions or "", criteria, bool(loop.tools.metadata))
    try:
        text = yield from reflect(loop.reflector, as_attempt(state, record), record, setting)
    except GraphBubbleUp:
        raise
    except Exception as error:
        warn(f"The reflector failed, so only the raw feedback is used. {describe(error)}")
        text = None
    else:
        emit("reflected", state, record["number"], reflection=text)
    usage = total(record["usage"], current_meter().usage)
    return {"attempts": replaced(state, record, reflection=text, usage=usage)}
