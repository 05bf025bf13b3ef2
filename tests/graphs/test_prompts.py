"""What of the conversation, and of an earlier attempt, reaches the actor."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Brief
from tests.support.loops import is_good, run, text_of

CACHED = {"type": "text", "text": "The manual.", "cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize("system", [True, False])
@pytest.mark.parametrize("blocks", [[CACHED], [CACHED, {"cachePoint": {"type": "default"}}]])
def test_a_system_message_keeps_its_blocks(blocks, system):
    messages = [SystemMessage(blocks), HumanMessage("Task")]
    first = Brief(task="Task", messages=messages, instructions="Be brief.").prompt(system=system)[0]
    assert first.content[: 1 + len(blocks)] == [{"type": "text", "text": "Be brief."}, *blocks]


def test_a_system_message_keeps_its_options():
    marked = SystemMessage("Rules.", additional_kwargs={"cache_control": {"type": "ephemeral"}})
    assert Brief(task="Task", messages=[marked, HumanMessage("Task")]).prompt()[0] == marked


@pytest.mark.parametrize("strategy", ["refine", "reflexion"])
def test_a_runaway_answer_is_cut_in_later_prompts_and_kept_in_the_result(strategy):
    runaway = "START " + "word " * 200_000 + "END"
    model = ScriptedChatModel([runaway, "good", "good"])
    result = run(create_reflexion(model, is_good, strategy=strategy))
    for prompt in map(text_of, model.calls[1:]):
        assert len(prompt) < 33_000
        assert all(part in prompt for part in ("START", "characters left out", "END"))
    assert result["passed"]
    assert result["attempts"][0]["answer"] == runaway
    assert result["warnings"] == [
        "Attempt 1 has 1,000,009 characters. In later prompts it is cut to 32,000."
    ]
