"""The items of OpenAI's Responses API, which its Agents SDK uses too."""

from collections.abc import Iterator

from langgraph_reflexion.core.conversation.layouts.chat import Turn, call, framed_content, result

# OpenAI runs these itself, and one item holds both the call and its result.
_HOSTED = ("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call")
# For each call that the caller runs, the field with its arguments.
_ARGUMENTS = {
    **dict.fromkeys(("shell_call", "local_shell_call", "computer_call"), "action"),
    **{"function_call": "arguments", "custom_tool_call": "input", "apply_patch_call": "operation"},
}
_OUTPUTS = tuple(f"{kind}_output" for kind in _ARGUMENTS)
_SILENT = (
    *("reasoning", "compaction", "item_reference", "image_generation_call", "mcp_list_tools"),
    *("mcp_approval_request", "mcp_approval_response", "tool_search_call", "tool_search_output"),
)


def fits(item: Turn) -> bool:
    kinds = ("message", *_HOSTED, *_ARGUMENTS, *_OUTPUTS, *_SILENT)
    return item.get("object") == "response" or item.get("type") in kinds


def turns(item: Turn) -> Iterator[Turn]:
    kind = item.get("type")
    if item.get("object") == "response":
        ending = {"incomplete_details": item.get("incomplete_details")}
        yield from (turn for part in item["output"] for turn in turns({**part, **ending}))
    elif kind == "message":
        cut_off = item.get("status") == "incomplete"
        yield {**item, "finish_reason": "incomplete"} if cut_off else item
    elif kind in _HOSTED:
        provider = {"model_provider": "openai"}  # so that LangChain translates it
        yield {"role": "assistant", "content": [{"id": "", **item}], "response_metadata": provider}
    elif kind in _ARGUMENTS:
        arguments = item.get(_ARGUMENTS[kind])
        arguments = {"input": arguments} if kind == "custom_tool_call" else arguments
        yield call(item.get("call_id"), item.get("name") or kind.removesuffix("_call"), arguments)
    elif kind in _OUTPUTS:
        id = item.get("call_id") or item.get("id")
        yield result(id, item.get("output"), failed=item.get("status") == "failed")
    elif kind not in _SILENT:
        raise ValueError(f"it has an item of an unknown kind: {kind}.")


def framed(item: Turn, before: str, after: str) -> Turn:
    return {**item, "content": framed_content(item["content"], before, after, "input_text")}
