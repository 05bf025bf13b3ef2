"""The support agent for a server to host. A user "acme.ann" belongs to the tenant "acme"."""

import os

from langgraph_reflexion.graphs import LessonMiddleware, create_feedback
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import clerk, support_agent


def company(user):
    return user.identity.partition(".")[0]


def echoing(prompt):
    """So that a client can see the advice."""
    reply = clerk(prompt)
    return " ".join(x.text for x in prompt if x.type == "human") if type(reply) is str else reply


store = LessonStore(os.environ["REFLEXION_MEMORY"], holdout=0)
lessons = LessonMiddleware(store, evaluators=lambda attempt: True, tenant=company)
agent = support_agent(lessons, model=ScriptedChatModel(echoing))
feedback = create_feedback(lambda *_: "", store, reach="all", tenant=company)
