"""Prints a log of the support agent's chats with made-up customers.

Run it with `before`, or with `after` to give the agent the lessons in `.reflexion`.
"""

import json
import random
import sys
from datetime import UTC, datetime

from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.messages import convert_to_openai_messages
from support import agent

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import LessonStore

REQUESTS = [
    "Please refund order {}.",
    "The kettle in order {} leaks. I want my money back.",
    "Can you refund order number {}? It came too late.",
    "I sent back order {}. Please give me a refund.",
]

if __name__ == "__main__":
    dice = random.Random(period := sys.argv[1])
    stores = [LessonStore(".reflexion").frozen()] if period == "after" else []
    clerk = agent(ModelCallLimitMiddleware(run_limit=4), *map(LessonMiddleware, stores))
    for request in REQUESTS * 3:
        chat = clerk.invoke({"messages": request.format(dice.randrange(1000, 10_000))})
        row = {
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "user": f"u-{dice.randrange(100, 1000)}",
            "messages": convert_to_openai_messages(chat["messages"]),
        }
        print(json.dumps(row), flush=True)
