"""SWE-agent's trajectories."""

import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.core.conversation.chat import Turn, call, result

# The stock prompts wrap the issue in the same long instructions, which make all tasks look alike.
_ISSUE = re.compile(
    r"<pr_description>(.*?)(?:</pr_description>|\Z)|^ISSUE:$(.*?)(?:^INSTRUCTIONS:$|\Z)",
    re.DOTALL | re.MULTILINE,
)


def swe_agent_fields(record: dict[str, Any]) -> dict[str, Any]:
    """The `history` as messages. What was submitted is the answer."""
    history, steps, info = (record.get(name) for name in ("history", "trajectory", "info"))
    if not (isinstance(history, list) and isinstance(steps, list)):
        return {}
    entries = [x for x in history if isinstance(x, dict) and not x.get("is_demo")]
    messages = list(_messages(entries))
    if messages and isinstance(info, dict) and info.get("exit_status") == "submitted":
        if messages[-1].get("tool_calls") and steps and isinstance(steps[-1], dict):
            # The run ended before the model was shown this result.
            messages.append(result(_waiting(messages[-1])[0], steps[-1].get("observation")))
        messages += [{"role": "assistant", "content": x} for x in [info.get("submission")] if x]
    return {"messages": messages, "history": None, "trajectory": None}


def _messages(history: list[dict[str, Any]]) -> Iterator[Turn]:
    """After the first reply, the user's role is the environment's."""
    waiting: list[Any] | None = None
    for number, entry in enumerate(history):
        role, text = entry.get("role"), _text(entry.get("content"))
        if role == "assistant":
            reply = {"role": role, "content": text, "tool_calls": entry.get("tool_calls")}
            if not reply["tool_calls"] and (action := str(entry.get("action") or "").strip()):
                reply |= call(f"step-{number}", "bash", {"command": action})
                reply["content"] = entry.get("thought")
            waiting = _waiting(reply)
            yield reply
        elif waiting is None:
            issue = _ISSUE.search(text) if role == "user" else None
            yield {
                "role": role,
                "content": (issue[1] or issue[2] or text).strip() if issue else text,
            }
        elif waiting:
            yield result(waiting.pop(0), text.removeprefix("OBSERVATION:").strip())


def _waiting(reply: Turn) -> list[Any]:
    calls = reply["tool_calls"] if isinstance(reply["tool_calls"], list) else []
    return [x.get("id") for x in calls if isinstance(x, dict)] or [None]


def _text(content: Any) -> str:
    blocks = content if isinstance(content, list) else [{"text": content}]
    return "\n".join(str(x.get("text") or "") for x in blocks if isinstance(x, dict))
