"""Beside each middleware that LangChain and deepagents ship, in both orders.

The task is what the user said, and the answer is what the user saw.
"""

import asyncio
import inspect
import re
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as shipped
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import CallbackManager
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import calling, clerk, refund_tool, support_agent
from tests.support.loops import text_of

deepagents = pytest.importorskip("deepagents")
deep, backends = deepagents.middleware, deepagents.backends

THREAD = {"configurable": {"thread_id": "1"}}
REQUEST, ANSWER = "Refund order 1.", "The money is on its way."
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def saying(*replies):
    return ScriptedChatModel(
        lambda prompt, left=list(replies): left.pop(0) if left[1:] else left[0]
    )


def deciding(**answer):
    return RunnableLambda(lambda _: SimpleNamespace(**answer))


def verdict(result, passed):
    criteria = [{"name": "kind", "passed": passed, **({} if passed else {"gap": "Too curt."})}]
    return calling("GraderResponse", result=result, explanation="So.", criteria=criteria)


def files(folder):
    (folder / "skills/refunds").mkdir(parents=True)
    skill = "---\nname: refunds\ndescription: How to refund.\n---\nAsk nothing."
    (folder / "skills/refunds/SKILL.md").write_text(skill)
    (folder / "AGENTS.md").write_text("Be kind.")
    return backends.FilesystemBackend(root_dir=folder, virtual_mode=True)


SHORT = {"trigger": ("messages", 4), "keep": ("messages", 2)}
SUMMARY = saying("A refund of order 1 is under way.")
HELPER = {"name": "helper", "description": "Helps.", "system_prompt": "Help.", "tools": []}


class Route(BaseModel):
    choice: str = "only"


SAFE = deciding(nouls={"is_risky": SimpleNamespace(noul=0)})
ROUTE = deciding(choices={"model_route": Route()})
DOWN = ScriptedChatModel(lambda prompt: TimeoutError("down"))
# Each is built from the agent's model and a folder of files.
LANGCHAIN = {
    "AutoModeMiddleware": lambda *_: {"tools": ["refund"], "classifier": SAFE},
    "ContextEditingMiddleware": lambda *_: {"edits": [shipped.ClearToolUsesEdit(1, keep=1)]},
    "FilesystemFileSearchMiddleware": lambda _, disk: {"root_path": str(disk.cwd)},
    "HumanInTheLoopMiddleware": lambda *_: {"interrupt_on": {"refund": True}},
    "LLMToolEmulator": lambda *_: {"model": saying("Error: Order ids start with ORD-.", "Sent.")},
    "LLMToolSelectorMiddleware": lambda *_: {
        "model": saying(calling("ToolSelectionResponse", tools=["refund"]))
    },
    "ModelCallLimitMiddleware": lambda *_: {"run_limit": 3},
    "ModelFallbackMiddleware": lambda model, _: {"first_model": model},
    "ModelRefusalMiddleware": lambda *_: {},
    "ModelRetryMiddleware": lambda *_: {},
    "ModelRouterMiddleware": lambda model, _: {
        "choices": {"only": shipped.ModelChoice(model, "Always.")},
        **{"instructions": "Choose.", "classifier": ROUTE},
    },
    "PIIMiddleware": lambda *_: {"pii_type": "email", "apply_to_output": True},
    "ProviderToolSearchMiddleware": lambda *_: {},
    "ShellToolMiddleware": lambda _, disk: {"workspace_root": disk.cwd},
    "SummarizationMiddleware": lambda *_: {"model": SUMMARY, **SHORT},
    "TodoListMiddleware": lambda *_: {},
    "ToolCallLimitMiddleware": lambda *_: {"run_limit": 2},
    "ToolErrorMiddleware": lambda *_: {"on_error": lambda error, request: str(error)},
    "ToolRetryMiddleware": lambda *_: {},
    "ToolSearchMiddleware": lambda *_: {},
}
DEEPAGENTS = {
    "AsyncSubAgentMiddleware": lambda *_: {"async_subagents": [{**HELPER, "graph_id": "unused"}]},
    "FilesystemMiddleware": lambda _, disk: {"backend": disk},
    "MemoryMiddleware": lambda _, disk: {"backend": disk, "sources": ["/AGENTS.md"]},
    "RubricMiddleware": lambda *_: {
        "model": saying(verdict("needs_revision", False), verdict("satisfied", True))
    },
    "SkillsMiddleware": lambda _, disk: {"backend": disk, "sources": ["/skills/"]},
    "SubAgentMiddleware": lambda model, disk: {
        "backend": disk,
        "subagents": [{**HELPER, "model": model}],
    },
    "SummarizationMiddleware": lambda _, disk: {"model": SUMMARY, "backend": disk, **SHORT},
    "SummarizationToolMiddleware": lambda _, disk: {
        "summarization": deep.SummarizationMiddleware(SUMMARY, backend=disk)
    },
    "UnsupportedContentMiddleware": lambda *_: {},
}
OTHERS = [(shipped, *x) for x in LANGCHAIN.items()] + [(deep, *x) for x in DEEPAGENTS.items()]


@pytest.fixture(params=["before", "after"])
def beside(request, store):
    """Runs an agent with the lessons and another middleware, and waits for what it learns."""
    store.examples_shown, store.holdout = 3, 0
    store.add("Be brief.")

    def run(*others, model=None, input=None, mode="sync", **options):
        run.graded = []
        run.lessons = LessonMiddleware(store, evaluators=lambda x: run.graded.append(x) or True)
        run.first = request.param == "before"
        both = [run.lessons, *others] if run.first else [*others, run.lessons]
        agent = support_agent(*both, model=model, checkpointer=InMemorySaver(), **options)
        input = {"messages": REQUEST, **(input or {})}
        out = (
            agent.invoke(input, THREAD)
            if mode == "sync"
            else asyncio.run(agent.ainvoke(input, THREAD))
        )
        while "__interrupt__" in out:
            out = agent.invoke(APPROVE, THREAD)
        assert run.lessons.flush()
        return out

    return run


def examples(store):
    return [(re.sub(r"\d+", "1", x.task), x.text) for x in store.examples()]  # less its stand-in


@pytest.mark.parametrize(("module", "tried"), [(shipped, LANGCHAIN), (deep, DEEPAGENTS)])
def test_every_shipped_middleware_is_tried(module, tried):
    kinds = {name: getattr(module, name) for name in module.__all__ if name != "AgentMiddleware"}
    classes = {name: kind for name, kind in kinds.items() if inspect.isclass(kind)}
    assert {x for x in classes if issubclass(classes[x], shipped.AgentMiddleware)} == set(tried)


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # the shell's pipes
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(
    ("module", "name", "arguments"), OTHERS, ids=[f"{x[0].__name__[:4]} {x[1]}" for x in OTHERS]
)
def test_the_run_is_advised_and_learned_from_once(
    beside, store, tmp_path, module, name, arguments, mode
):
    drafts = ["Sent, I guess."] if name == "RubricMiddleware" else []
    model = saying(*(calling("refund", order=x) for x in ("1", "ORD-1")), *drafts, ANSWER)
    other = getattr(module, name)(**arguments(model, files(tmp_path)))
    input = {"rubric": "Be kind.", "pinned_skills": ["refunds"]}
    beside(other, model=DOWN if "Fallback" in name else model, input=input, mode=mode)
    assert examples(store) == [(REQUEST, ANSWER)]
    assert [(x.task, x.answer) for x in beside.graded] == [(REQUEST, ANSWER)]
    assert [(x.task, x.check) for x in store.lessons()[1:]] == [(REQUEST, "tool refund")]
    advised = [text_of(prompt).count("Be brief.") for prompt in model.calls]
    # A summarizer that wraps the model inside the lessons summarizes their advice too.
    inside = module is deep and name == "SummarizationMiddleware" and beside.first
    assert advised == ([1, 1, 0] if inside else [1] * len(advised))


def test_what_redaction_hid_is_stored_nowhere(beside, store):
    hiding = shipped.PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    model = saying("Write to help@example.com.")
    out = beside(hiding, model=model, input={"messages": "I am ann@example.com. Who can help?"})
    assert examples(store) == [tuple(message.text for message in out["messages"])]
    assert "@" not in repr(store.examples())


@pytest.mark.parametrize("hook", [shipped.after_model, shipped.after_agent])
def test_a_guards_rewording_is_the_answer(beside, store, hook):
    def guard(state, runtime):
        return {"messages": [AIMessage("Ask our staff.", id=state["messages"][-1].id)]}

    beside(hook(guard), model=saying("The code is 4711."))
    assert examples(store) == [(REQUEST, "Ask our staff.")]


def test_a_middlewares_untagged_message_is_not_the_request(beside, store):
    @shipped.after_model(can_jump_to=["model"])
    def nudge(state, runtime):
        if state["messages"][-1].text == "Hm.":
            return {"messages": [HumanMessage("Go on, and say more.")], "jump_to": "model"}
        return None

    out = beside(nudge, model=saying("Hm.", ANSWER))
    Learner(store).learn(out, feedback="Say when.")
    assert (examples(store), store.lessons()[-1].task) == ([(REQUEST, ANSWER)], REQUEST)


def test_an_answer_that_waits_for_a_person_is_counted_but_is_no_example(beside, store):
    beside(
        shipped.after_agent(lambda state, runtime: interrupt("Send?") and None), model=saying("A")
    )
    assert (examples(store), store.summary().graded) == ([], 1)


@pytest.mark.parametrize(
    ("other", "last"),
    [
        (shipped.ModelRetryMiddleware(max_retries=0), TimeoutError("down")),
        (shipped.ModelRetryMiddleware(max_retries=0, on_failure=lambda _: "Oops."), TimeoutError()),
        (shipped.ModelCallLimitMiddleware(run_limit=2), ANSWER),
        (shipped.ToolCallLimitMiddleware(run_limit=2, exit_behavior="end"), calling("refund")),
        (None, AIMessage("The money", response_metadata={"finish_reason": "length"})),
        (None, AIMessage("No.", response_metadata={"stop_reason": "refusal"})),
    ],
)
def test_what_is_no_answer_is_no_example_and_its_tool_errors_teach(beside, store, other, last):
    model = saying(calling("refund", order="1"), calling("refund", order="ORD-1"), last)
    out = beside(*filter(None, [other]), model=model)
    beside.lessons.feedback(out, passed=True)
    beside.lessons.flush()
    assert (examples(store), [x.check for x in store.lessons()[1:]]) == ([], ["tool refund"])


@pytest.mark.parametrize(
    "reply",
    [TimeoutError("down"), AIMessage("The money", response_metadata={"finish_reason": "length"})],
)
def test_nor_is_it_in_the_loop(store, reply):
    store.examples_shown = 3
    agent = support_agent(shipped.ModelRetryMiddleware(max_retries=0), model=saying(reply))
    loop = create_reflexion(agent, lambda _: True, memory=store, model=DOWN)
    assert (loop.invoke({"messages": REQUEST})["reflexion"]["passed"], examples(store)) == (
        True,
        [],
    )


def test_feedback_finds_a_request_that_a_summary_has_replaced(beside, store):
    out = beside(shipped.SummarizationMiddleware(SUMMARY, **SHORT))
    assert REQUEST not in text_of(out["messages"])
    Learner(store).learn(out["messages"], passed=False, feedback="Say when.")
    assert store.lessons()[-1].task == REQUEST
    assert [x.status for x in store.examples()] == ["retired"]


@tool(return_direct=True)
def hand_over() -> str:
    """Hand over to a person."""
    return "A person will write."


def both_calls(*names):
    calls = [call for name in names for call in calling(name, order="ORD-1").tool_calls]
    return AIMessage("", tool_calls=calls)


@pytest.mark.parametrize("pausing", [False, True])
@pytest.mark.parametrize(
    ("names", "answer"),
    [(["hand_over", "refund"], ANSWER), (["hand_over", "hand_over"], "A person will write.")],
)
def test_a_direct_return_is_graded_once(store, names, answer, pausing):
    graded, saver, model = [], InMemorySaver(), saying(both_calls(*names), ANSWER)
    for input in ({"messages": REQUEST}, None)[: 1 + pausing]:
        lessons = LessonMiddleware(store, evaluators=lambda x: graded.append(x.answer) or True)
        options = {"checkpointer": saver, "interrupt_before": ["tools"] * pausing}
        agent = create_agent(model, [hand_over, refund_tool([])], middleware=[lessons], **options)
        agent.invoke(input, THREAD)
        lessons.flush()
    assert graded == [answer]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("note", [None, "Noted."])
def test_praise_for_a_typed_answer_makes_it_an_example(store, whole, note):
    class Refund(BaseModel):
        amount: int

    store.examples_shown, lessons = 3, LessonMiddleware(store)
    typed = ToolStrategy(Refund, tool_message_content=note)
    agent = support_agent(lessons, model=saying(calling("Refund", amount=5)), response_format=typed)
    out = agent.invoke({"messages": REQUEST})
    lessons.feedback(out if whole else out["messages"], passed=True)
    lessons.flush()
    assert examples(store) == [(REQUEST, '{"amount": 5}')]


@pytest.mark.parametrize("request_", [REQUEST, [("user", REQUEST)]])
def test_a_deep_agents_requests_without_ids_are_runs_of_their_own_with_their_user(store, request_):
    lessons = LessonMiddleware(store, evaluators=lambda _: True)
    agent = deepagents.create_deep_agent(saying(ANSWER), middleware=[lessons])
    for _ in range(5):
        out = agent.invoke({"messages": request_}, context={"reflexion": {"user": "ann"}})
    lessons.feedback(out, feedback="Say when.")
    lessons.flush()
    assert (store.summary().graded, store.lessons()[0].user) == (5, "ann")
    assert (store.forget(user="ann"), store.lessons()) == (1, [])


def test_the_general_purpose_sub_agent_learns_when_it_is_given_the_middleware(store):
    def boss(prompt):
        if prompt[-1].type == "tool":
            return "All done."
        (task,) = re.findall(r"Refund order \d\.", prompt[-1].text)
        return calling("task", description=task, subagent_type="general-purpose")

    lessons, worker = LessonMiddleware(store), ScriptedChatModel(clerk)
    helper = {**deep.subagents.GENERAL_PURPOSE_SUBAGENT, "middleware": [lessons], "model": worker}
    agent = deepagents.create_deep_agent(
        ScriptedChatModel(boss), [refund_tool([])], middleware=[lessons], subagents=[helper]
    )
    for number in (1, 2):
        agent.invoke(
            {"messages": f"Refund order {number}."}, context={"reflexion": {"user": "ann"}}
        )
        lessons.flush()
    assert (len(worker.calls), [x.user for x in store.lessons()]) == (3 + 2, ["ann"])


def test_a_request_in_an_input_text_block_is_its_text(beside, store):
    block = {"type": "input_text", "text": REQUEST}
    beside(model=saying(ANSWER), input={"messages": [HumanMessage([block])]})
    assert examples(store) == [(REQUEST, ANSWER)]


def test_it_learns_under_a_callback_manager_of_the_callers_own(store):
    lessons = LessonMiddleware(store, evaluators=lambda _: True)
    support_agent(lessons).invoke({"messages": REQUEST}, {"callbacks": CallbackManager([])})
    lessons.flush()
    assert (len(store.lessons()), store.summary().graded) == (1, 1)
