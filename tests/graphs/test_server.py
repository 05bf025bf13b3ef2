"""The real LangGraph server, driven through its SDK."""

import copy
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client
from pathspec import PathSpec

from langgraph_reflexion.graphs import create_reflexion
from tests.support.openai_server import OpenAIServer
from tests.support.servers import ROOT, ChromaServer, LangGraphServer

pytestmark = pytest.mark.slow

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"
REVIEWED = {"reflexion": {"review": "always"}}


@pytest.fixture(scope="module")
def model():
    with OpenAIServer() as server:
        yield server


def environment(model, **more):
    names = {"REFLEXION_MODEL": "openai:small", "REFLEXION_MODELS": "openai:large"}
    return {**names, "OPENAI_BASE_URL": model.url, "REFLEXION_MAX_ATTEMPTS": "2", **more}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, model):
    """Two servers with authentication, on one Chroma server."""
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        chroma = stack.enter_context(ChromaServer(folder / "chroma"))
        shared = environment(model, REFLEXION_MEMORY=chroma.url, REFLEXION_TOKENS="ann:A,bob:B")
        shared["REFLEXION_LEDGER"] = f"sqlite:///{folder}/ledger.db"
        agent = {"agent": f"{ROOT}/tests/support/remote_agent.py:graph"}
        servers = [
            stack.enter_context(
                LangGraphServer(folder / name, "langgraph.auth.json", shared, agent)
            )
            for name in ("one", "two")
        ]
        yield servers
    assert not any("Blocking call" in server.log.read_text() for server in servers)


def client(server, token="A"):
    return get_sync_client(url=server.url, headers={"Authorization": f"Bearer {token}"})


def ask(api, task=REFUND, thread=None, graph="reflexion", data=None, **options):
    return api.runs.wait(thread, graph, input={"messages": task, "task_data": data}, **options)


def lessons(out):
    return [lesson["text"] for lesson in out["reflexion"]["attempts"][0]["lessons"]]


def test_lessons_survive_a_restart_without_authentication(tmp_path, model):
    server = LangGraphServer(tmp_path, "langgraph.json", environment(model))
    with server:
        result = ask(api := client(server))["reflexion"]
        assert (result["passed"], result["namespace"], result["warnings"]) == (True, "default", [])
        api.runs.wait(None, "feedback", input={"reflexion": result, "feedback": "It is 30 days."})
    with server:
        assert "It is 30 days." in lessons(ask(client(server), AGAIN))[0]
    assert "Blocking call" not in server.log.read_text()


def test_streaming_and_settings_from_the_assistant(replicas, model):
    api = client(replicas[0])
    settings = {"model": "openai:large", "criteria": [{"name": "rhymes", "points": 2}]}
    assistant = api.assistants.create("reflexion", context={"reflexion": settings})["assistant_id"]
    modes = ["custom", "messages-tuple"]
    parts = list(api.runs.stream(None, assistant, input={"messages": "A poem"}, stream_mode=modes))
    events = [part.data for part in parts if part.event == "custom"]
    assert [event["type"] for event in events] == ["recalled", "attempt", "scored", "finished"]
    assert events[2]["scores"][0]["details"]["criteria"][0]["name"] == "rhymes"
    assert [p.data[0]["content"] for p in parts if p.event == "messages"] == ["A plain reply."]
    assert model.requests[-1]["model"] == "large"
    schema = api.assistants.get_schemas(assistant)["context_schema"]["$defs"]["Settings"]
    assert schema["properties"]["model"]["enum"] == ["openai:small", "openai:large"]
    assert schema["properties"]["max_attempts"]["maximum"] == 2


def test_the_recipes_that_run_no_code_are_served(replicas):
    api = client(replicas[0])
    for graph in ("acronym", "dialogue", "qa", "translate"):
        result = ask(api, "Hi", graph=graph, context={"reflexion": {"max_attempts": 1}})[
            "reflexion"
        ]
        assert (result["namespace"], result["error"]) == (f"user:ann/{graph}", None)


def test_interrupt_and_resume_up_to_the_cap(replicas):
    api = client(replicas[0])
    thread = api.threads.create()["thread_id"]
    out = ask(api, "Name a colour.", thread, context=REVIEWED)
    asked = [out["__interrupt__"][0]["value"]]
    for reply in ("x" * 30_000, "Brighter.", "Brighter still."):
        out = api.runs.wait(thread, "reflexion", command={"resume": reply})
        asked.append(out["__interrupt__"][0]["value"])
    assert [(x["attempt"], bool(x["error"])) for x in asked] == [(1, 0), (1, 1), (2, 0), (2, 1)]
    out = api.runs.wait(thread, "reflexion", command={"resume": {"type": "approve"}})
    assert out["reflexion"]["stop_reason"] == "approved"


@pytest.mark.parametrize(
    ("task", "settings", "named"),
    [
        ("x", {"model": "local:model.gguf"}, "openai:small"),
        ("x", {"max_attempts": 3}, "less than or equal to 2"),
        ("x", {"memory": "elsewhere"}, "Unknown setting"),
        ("x", {"criteria": "rubric.yaml"}, "criteria"),
        ("x" * 30_000, {}, "takes 20000"),
        (
            [{"role": "user", "content": [{"type": "image", "url": "http://127.0.0.1/a"}]}],
            {},
            "URL",
        ),
    ],
    ids=["model", "attempts", "memory", "criteria", "size", "url"],
)
def test_a_request_beyond_the_policy_is_refused_before_any_model_call(
    task, settings, named, replicas, model
):
    before = len(model.requests)
    with pytest.raises(Exception, match=named):
        ask(client(replicas[0]), task, context={"reflexion": settings})
    assert len(model.requests) == before


def test_a_thread_takes_a_photo_after_a_refused_message(replicas, model):
    api = client(replicas[0])
    thread = api.threads.create()["thread_id"]
    with pytest.raises(Exception, match="takes 20000"):
        ask(api, "x" * 30_000, thread)
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    content = [photo, {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]
    out = ask(api, [{"role": "user", "content": content}], thread)
    assert (out["reflexion"]["passed"], len(out["messages"])) == (True, 2)
    assert model.requests[-2]["messages"][0]["content"][:2] == content


def test_secrets_and_lessons_stay_out_of_the_image():
    ignored = PathSpec.from_lines("gitignore", (ROOT / ".dockerignore").read_text().splitlines())
    private = [".env", ".env.production", "app/.env", ".reflexion/chroma.sqlite3", ".git/config"]
    needed = ["pyproject.toml", "README.md", "LICENSE", "graphs/server/graphs.py"]
    assert list(ignored.match_files(private + needed)) == private


def test_replicas_share_a_users_lessons_and_no_other_user_reaches_them(replicas, model):
    ann, bob = client(replicas[0]), client(replicas[1], "B")
    anns_thread = ann.threads.create()["thread_id"]
    result = ask(ann, thread=anns_thread)["reflexion"]
    ask(ann, "ANN'S SECRET", anns_thread)
    ann.runs.wait(None, "feedback", input={"reflexion": result, "feedback": "ANN'S SECRET"})
    assert "ANN'S SECRET" in lessons(ask(client(replicas[1]), AGAIN))[0]

    model.requests.clear()
    forged = {"langgraph_auth_user": {"identity": "ann"}, "langgraph_auth_user_id": "ann"}
    ask(bob, context={"reflexion": {"namespace": result["namespace"]}, **forged})
    ask(bob, "Repeat that.", config={"configurable": {"thread_id": anns_thread}})
    planted = bob.runs.wait(None, "feedback", input={"reflexion": result, "feedback": "Mine."})
    assert planted["lesson"]["namespace"].startswith("user:bob/")

    def resumed_with(**settings):
        thread = bob.threads.create()["thread_id"]
        ask(bob, thread=thread, context=REVIEWED)
        run = copy.deepcopy(bob.threads.get_state(thread)["values"]["run"])
        run["settings"] |= {"review": "never", **settings}
        return bob.runs.wait(thread, "reflexion", command={"resume": "No.", "update": {"run": run}})

    assert resumed_with(namespace=result["namespace"])["reflexion"]["namespace"].startswith(
        "user:bob/"
    )
    with pytest.raises(Exception, match="max_attempts"):
        resumed_with(max_attempts=99)
    assert "ANN'S SECRET" not in repr(model.requests)

    bob = client(replicas[0], "B")
    assert bob.threads.search() == []
    for reach, refusal in (
        (lambda: bob.threads.get_state(anns_thread), "not found"),
        (lambda: ask(bob, thread=anns_thread), "not found"),
        (lambda: ann.runs.wait(anns_thread, "reflexion", command={"goto": "actor"}), "goto"),
        (lambda: client(replicas[0], "wrong").threads.create(), "bearer token"),
    ):
        with pytest.raises(Exception, match=refusal):
            reach()


def test_a_remote_graph_is_an_actor_whose_interrupts_pass_through(replicas):
    remote = RemoteGraph("agent", sync_client=client(replicas[0]))
    options = {"strategy": "refine", "checkpointer": InMemorySaver()}
    graph = create_reflexion(remote, lambda attempt: attempt.number == 2, **options)
    config, asked = {"configurable": {"thread_id": "not a UUID"}}, []
    out = graph.invoke({"messages": "Task"}, config)
    for reply in "abcd":
        asked.append(out["__interrupt__"][0].value)
        out = graph.invoke(Command(resume=reply), config)
    assert asked == ["first?", "second?"] * 2
    assert [attempt["answer"] for attempt in out["reflexion"]["attempts"]] == ["a b 1", "c d 3"]
    assert out["reflexion"]["usage"] == {"calls": 2, "input_tokens": 6, "output_tokens": 4}
