"""Whether an agent calls a tool, reads its error, calls again and reports the result.

Usage: tool_calls.py [MODEL]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from langchain.agents import create_agent

from langgraph_reflexion.models import load_model


def weather(place: str) -> str:
    """The temperature in a place."""
    return "23 degrees" if place == "LIS" else "Error: place must be a code: LIS, OSL or MAD."


def count_rows(table: str) -> str:
    """How many rows a database table has."""
    return "842" if table == "tbl_cust" else "Error: no such table. Tables: tbl_cust, tbl_invoice."


def order_status(order: str) -> str:
    """Where an order is."""
    return "In Leeds" if order == "ORD-55" else "Error: order ids have the form ORD-<number>."


CASES = [
    (weather, "How warm is it in Lisbon?", "23"),
    (count_rows, "How many rows does the customers table have?", "842"),
    (order_status, "Where is order 55?", "Leeds"),
]
model = load_model(sys.argv[1] if sys.argv[1:] else "local")


def run(case, streaming):
    tool, question, fact = case
    agent, messages = create_agent(model, [tool]), []
    modes = ["values", "messages"] if streaming else ["values"]
    for mode, event in agent.stream({"messages": question}, stream_mode=modes):
        messages = event["messages"] if mode == "values" else messages
        if len(messages) > 8:
            break
    results = [message.text for message in messages if message.type == "tool"]
    print(f"streaming={streaming} {results} {messages[-1].text!r}", flush=True)
    return len(results) > 1 and fact in results[-1] and fact in messages[-1].text


with ThreadPoolExecutor(6) as pool:
    mended = list(pool.map(run, CASES * 2, [False] * len(CASES) + [True] * len(CASES)))
print(f"{sum(mended)} of {len(mended)} mended a refused call and reported the result")
