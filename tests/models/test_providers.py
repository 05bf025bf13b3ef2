"""What we assume of each provider, through its real client and a loopback server."""

import threading
from functools import cache

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import ConfigurableField

from langgraph_reflexion.graphs import InputError, ModelError, create_reflexion
from langgraph_reflexion.graphs.recipes import create_one_prompt
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.models.names import load_embeddings
from langgraph_reflexion.nodes import Draft, Rubric
from tests.support.loops import is_good, run, verdict
from tests.support.providers import PROVIDERS, ProviderServer, Reply

MODES = ["sync", "async", "stream"]
ERROR_BODY = {"error": {"message": "Out of credit.", "code": 402}}
REFUSALS = [
    ("openai", "refused", "I will not."),
    ("openai", "filtered", "content filter"),
    ("openai", "error", "broke off"),
    ("responses", "refused", "I will not."),
    ("responses", "filtered", "content filter"),
    ("anthropic", "refused", "I will not."),
    ("gemini", "refused", "PROHIBITED_CONTENT"),
    *(("gemini", word, word) for word in ("SAFETY", "RECITATION", "MODEL_ARMOR", "OTHER")),
]


@pytest.fixture(scope="module")
def server():
    with ProviderServer() as started:
        yield started


@pytest.fixture(scope="module")
def models(server):
    return cache(server.model)


def anything(attempt):
    return True


def outcome(actor, evaluators=anything, mode="sync", **options):
    options = {"strategy": "refine", "stream_drafts": True, **options}
    graph = create_reflexion(actor, evaluators, **options)
    if mode != "stream":
        return run(graph, mode=mode)
    *_, (_, last) = graph.stream({"messages": "Task"}, stream_mode=["messages", "values"])
    return last["reflexion"]


def judged(model, mode="sync"):
    return outcome(ScriptedChatModel(["An answer."]), Rubric(["tone"], model=model), mode)


def actors(model):
    class Own:
        def act(self, brief):
            return Draft(model.invoke(brief.prompt()).text)

    return [
        model,
        model | StrOutputParser(),
        lambda prompt: model.invoke(prompt),
        lambda prompt: model.invoke(prompt).text,
        create_agent(model),
        Own(),
    ]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("provider", "ending", "cause"), REFUSALS)
def test_a_refusal_never_passes(provider, ending, cause, mode, server, models):
    server.play(Reply("I will not.", ending))
    if (provider, ending, mode) == ("openai", "refused", "stream"):
        cause = "refused"  # the client drops a streamed refusal's words
    result = outcome(models(provider), mode=mode)
    assert (result["passed"], result["stop_reason"], result["answer"]) == (False, "error", None)
    assert cause in result["error"]
    assert result["usage"]["calls"] == 1


@pytest.mark.parametrize("provider", PROVIDERS[:-1])
def test_a_filtered_reply_fails_behind_any_actor(provider, server, models):
    server.play(Reply("Half an ans", "filtered"))
    for actor in actors(models(provider)):
        result = outcome(actor)
        assert not result["passed"]
        assert "filter" in result["error"] or "refused" in result["error"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("provider", "ending", "cause"), REFUSALS)
def test_a_judges_refusal_is_no_verdict(provider, ending, cause, mode, server, models):
    server.play(Reply(f"I will not. {verdict(tone=5)}", ending))
    result = judged(models(provider), mode)
    assert (result["passed"], result["score"], result["usage"]["calls"]) == (False, None, 2)
    assert cause in result["error"]


def test_a_refusal_by_the_reflector_a_retry_or_a_recipe(server, models):
    server.play("bad", Reply("I will not.", "refused"))
    result = outcome(models("anthropic"), is_good, strategy="reflexion")
    assert (result["answer"], result["attempts"][0]["reflection"]) == ("bad", None)
    assert "refused" in result["warnings"][0]
    assert "refused" in result["error"]
    assert "refused" in run(create_one_prompt(models("anthropic")))["error"]


def test_a_function_that_handles_a_refusal_itself_is_graded(server, models):
    server.play(Reply("", "filtered"))
    assert outcome(lambda p: models("openai").invoke(p).text or "good", is_good)["passed"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_empty_reply_never_passes(provider, server, models):
    server.play(" \n")
    for actor in actors(models(provider))[:-1]:
        result = outcome(actor)
        assert (result["passed"], result["answer"]) == (False, None)
        assert "empty" in result["error"]


def test_an_empty_reply_is_retried_and_never_the_best():
    model = ScriptedChatModel(["<think>Hm.</think>", "bad"])
    result = outcome(model, is_good, max_attempts=2)
    assert (result["answer"], result["error"]) == ("bad", None)
    assert "empty" in model.calls[1][-1].text


def test_an_empty_answer_is_graded_after_tool_calls_and_in_a_draft():
    def save() -> str:
        """Save."""
        return "Saved."

    calling = AIMessage("", tool_calls=[{"name": "save", "args": {}, "id": "1"}])
    assert outcome(create_agent(ScriptedChatModel([calling, ""]), [save]))["passed"]
    assert outcome(lambda prompt: Draft(""))["passed"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_cut_off_answer_gets_a_warning(provider, mode, server, models):
    warning = "Attempt 1 was cut off at the model's token limit."
    server.play("Whole.")
    assert outcome(models(provider), mode=mode)["warnings"] == []
    server.play(Reply("Half", "cut"))
    for actor in actors(models(provider))[: None if mode == "sync" else 1]:
        assert outcome(actor, mode=mode)["warnings"] == [warning]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_cut_off_verdict_is_not_completed(provider, server, models):
    server.play(Reply('{"tone": {"reason": "Good.", "points": 5', "cut"))
    assert "cut off" in judged(models(provider))["error"]


def enforced_schema(request):
    openai = request.get("response_format", {}).get("json_schema")
    if form := openai or request.get("text", {}).get("format"):
        return form["strict"] and "maxLength" not in str(form) and form["schema"]
    anthropic = request.get("output_config", {}).get("format", {}).get("schema")
    gemini = request.get("generationConfig", {}).get("responseJsonSchema")
    return anthropic or gemini or request.get("format")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_judges_schema_is_enforced_or_else_dropped(provider, mode, server, models):
    server.play(400, verdict(tone=5))
    assert judged(models(provider), mode)["passed"]
    first, second = server.requests[-2:]
    assert list(enforced_schema(first)["properties"]) == ["tone"]
    assert not enforced_schema(second)


WRAPPERS = {
    "bind": lambda model: model.bind(temperature=0),
    "retry": lambda model: model.with_retry(),
    "fallback": lambda model: ScriptedChatModel([]).with_fallbacks([model]),
    "nested": lambda model: model.bind(temperature=0).with_retry().with_config(tags=["a"]),
    "configurable": lambda model: model.configurable_fields(model_name=ConfigurableField("name")),
    "pipe": lambda model: model | StrOutputParser(),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_judge_keeps_its_arguments_and_its_schema(wrapper, server):
    server.play(verdict(tone=5))
    model = server.model("openai", temperature=1 if wrapper in ("bind", "nested") else 0)
    assert judged(WRAPPERS[wrapper](model))["passed"]
    assert server.requests[-1]["temperature"] == 0
    assert enforced_schema(server.requests[-1]) or wrapper == "pipe"  # whose parser takes text


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_judge_does_not_get_the_actors_tools(provider, server, models):
    def search(query: str) -> str:
        """Search."""

    server.play(verdict(tone=5))
    assert judged(models(provider).bind_tools([search]))["passed"]
    assert enforced_schema(server.requests[-1])
    assert not server.requests[-1].get("tools")


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_resampling_raises_the_temperature_of_a_copy_of_a_wrapped_model(wrapper, server):
    server.play("bad")
    model = WRAPPERS[wrapper](server.model("openai", temperature=0))
    outcome(model, is_good, strategy="resample")
    model.invoke("Hi")
    assert [request["temperature"] for request in server.requests[-3:]] == [0, 0.8, 0]


@pytest.mark.parametrize(
    ("provider", "bound", "sent_in"),
    [
        ("anthropic", {"temperature": 0}, None),
        ("gemini", {"generation_config": {"temperature": 0}}, "generationConfig"),
        ("ollama", {"options": {"temperature": 0}}, "options"),
    ],
)
def test_resampling_finds_each_providers_temperature(provider, bound, sent_in, server, models):
    server.play("bad")
    outcome(models(provider).bind(**bound), is_good, strategy="resample")
    sent = [request.get(sent_in, request)["temperature"] for request in server.requests[-2:]]
    assert sent == [0, 0.8]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("provider", ["openai", "responses"])
def test_an_error_with_status_200_keeps_its_message(provider, mode, server, models):
    server.play(ERROR_BODY)
    with pytest.raises(ModelError, match="Out of credit"):
        outcome(models(provider), mode=mode)
    assert "Out of credit" in judged(models(provider), mode)["error"]


@pytest.mark.parametrize(
    ("provider", "body", "named"),
    [
        ("openai", {"error": "Out of credit."}, "Out of credit"),
        ("ollama", {"error": "Out of credit."}, "Out of credit"),
        ("anthropic", ERROR_BODY, "no reply in it"),
    ],
)
def test_other_errors_with_status_200(provider, body, named, server, models):
    server.play(body)
    with pytest.raises(Exception, match=named):
        outcome(models(provider))


def test_an_embedding_error_with_status_200_keeps_its_message(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.play(ERROR_BODY)
    with pytest.raises(Exception, match="Out of credit"):
        load_embeddings("openai:e").embed_documents(["text"])


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_provider_times_out(provider, mode, server):
    released = threading.Event()
    server.reply = lambda request: released.wait(10) and "late"
    with pytest.raises(Exception) as raised:
        outcome(server.model(provider, timeout=0.05), mode=mode)
    released.set()
    assert "Timeout" in raised.typename


def test_ollama_has_a_timeout_by_default():
    model = load_model("ollama:m", client_kwargs={"headers": {"a": "b"}})
    assert model.client_kwargs == {"timeout": 120, "headers": {"a": "b"}}


def test_a_misconfigured_azure_model_names_the_missing_setting(monkeypatch):
    for variable in ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(InputError, match=r"azure_openai:m.*AZURE_OPENAI_API_KEY"):
        load_model("azure_openai:m")


def test_cache_control_reaches_anthropic_at_every_attempt(server, models):
    server.play("bad", "good")
    cached = {"type": "text", "text": "The manual.", "cache_control": {"type": "ephemeral"}}
    graph = create_reflexion(models("anthropic"), is_good, strategy="refine")
    run(graph, [SystemMessage([cached]), HumanMessage("Task")])
    assert [request["system"] for request in server.requests[-2:]] == [[cached]] * 2
