"""An agent for a server to host. It asks two questions, then says how much it was told."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def answer(state):
    text = f"{interrupt('first?')} {interrupt('second?')} {len(state['messages'])}"
    usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
    return {"messages": [AIMessage(text, usage_metadata=usage)]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
