"""Claude Code's transcripts: a tree of entries, one a line. Field names are in lower case here."""

import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.cli.logs.agents.markup import blocks_of, is_markup
from langgraph_reflexion.core.conversation.chat import Turn, is_chat, result

Entry = dict[str, Any]

_KEPT = (
    *("type", "uuid", "parentuuid", "logicalparentuuid", "timestamp", "message", "origin"),
    *("ismeta", "issidechain", "iscompactsummary", "isapierrormessage"),
)
_REMINDER = re.compile(
    r"<system-reminder>.*?(?:</system-reminder>|\Z)|</?tool_use_error>", re.DOTALL
)
_COMMAND = re.compile(r"<command-(name|args)>([^<]*+(?:<(?!/?command-)[^<]*+)*+)")
# No field marks these, so they are known by Claude Code's fixed words.
_INTERRUPTED = "[Request interrupted by user"
_HOOK = re.compile(r"\w+ hook feedback:")
_NOT_RUN = (
    *(_INTERRUPTED, "The user doesn't want to "),
    *("Sibling tool call errored", "Cancelled: parallel tool call"),
)
_INSTEAD = "the user said:\n"


def claude_entry(record: Entry) -> Entry | None:
    """What is needed of a transcript's line, or `None` for a record of another layout."""
    speaks = record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)
    if speaks or (
        "type" in record and record.keys() >= {"parentuuid", "sessionid"} and not is_chat(record)
    ):
        return {name: record[name] for name in _KEPT if name in record}
    return None


def is_claude_note(record: Entry) -> bool:
    """Whether it is a title or a snapshot of files. A transcript may hold nothing else."""
    return "type" in record and ("leafuuid" in record or record.keys() >= {"snapshot", "messageid"})


def claude_messages(entries: list[Entry]) -> list[Turn]:
    """The user's conversation with the main agent. A subagent's sidechain is no part of it."""
    messages: list[dict[str, Any]] = []
    command: list[dict[str, Any]] = []  # a slash command is a request only if the model answers it
    for entry in _live([x for x in entries if not x.get("issidechain")]):
        blocks, at = blocks_of(entry["message"].get("content")), entry.get("timestamp")
        if entry["type"] == "assistant":
            if (
                not entry.get("isapierrormessage")
                and entry["message"].get("model") != "<synthetic>"
            ):
                messages += command
                _add_reply(messages, {**entry["message"], "content": blocks, "timestamp": at})
            command = []
        elif not (entry.get("ismeta") or entry.get("iscompactsummary")):
            text = "".join(x["text"] for x in blocks if x["type"] == "text")
            if text.startswith(_INTERRUPTED) and messages and messages[-1]["role"] == "assistant":
                messages[-1]["stop_reason"] = "cancelled"
            messages += ({**x, "timestamp": at} for x in _from_user(entry, blocks))
            typed = dict(_COMMAND.findall(text)) if is_markup(text) else {}
            line = f"{typed.get('name', '')} {typed.get('args', '')}".strip()
            command = [{"role": "user", "content": line, "timestamp": at}] if line else []
    return list(messages)


def _live(entries: list[Entry]) -> Iterator[Entry]:
    """The messages that lead to the last one. Other branches were rewound."""
    places = {x["uuid"]: n for n, x in reversed(list(enumerate(entries))) if x.get("uuid")}
    spoken = [n for n, x in enumerate(entries) if x["type"] in ("user", "assistant")]
    place, branch = max(spoken, default=-1), set[int]()
    while place >= 0:
        branch.add(place)
        entry = entries[place]
        parent = entry.get("parentuuid") or entry.get("logicalparentuuid")
        if not parent and "parentuuid" in entry and _is_prompt(entry):
            break
        place = min(places.get(parent, place), place - 1)  # a lost parent is the line before
    # Parallel calls fork the tree too: each result is a child of its own call's line.
    replies = {entries[n]["message"].get("id") for n in spoken if n in branch} - {None}
    waiting, seen = set[str](), set[str]()
    for place in spoken:
        entry = entries[place]
        blocks = blocks_of(entry["message"].get("content"))
        answers = any(x.get("tool_use_id") in waiting for x in blocks)
        if (place in branch or answers or entry["message"].get("id") in replies) and (
            entry.get("uuid") not in seen
        ):
            seen.update(filter(None, [entry.get("uuid")]))
            waiting.update(x["id"] for x in blocks if x["type"] == "tool_use")
            waiting.difference_update(x.get("tool_use_id") for x in blocks)
            yield entry


def _is_prompt(entry: Entry) -> bool:
    if entry["type"] != "user" or entry.get("iscompactsummary"):
        return False
    return all(x["type"] != "tool_result" for x in blocks_of(entry["message"].get("content")))


def _add_reply(messages: list[dict[str, Any]], line: dict[str, Any]) -> None:
    """Each block of a reply has a line of its own."""
    reply = {name: line.get(name) for name in ("id", "content", "stop_reason", "timestamp")}
    if messages and messages[-1]["role"] == "assistant" and messages[-1]["id"] == reply["id"]:
        earlier = messages.pop()["content"]
        reply["content"] = earlier + [x for x in line["content"] if x not in earlier]
    messages.append({"role": "assistant", **reply})


def _from_user(entry: Entry, blocks: list[dict[str, Any]]) -> Iterator[Turn]:
    """The tools' results, and then what the user typed."""
    said = []
    for block in blocks:
        if block["type"] == "tool_result":
            text = "\n".join(_cleaned(x) for x in blocks_of(block.get("content")) if "text" in x)
            if not (block.get("is_error") and text.startswith(_NOT_RUN)):
                yield result(block["tool_use_id"], text, failed=block.get("is_error"))
            elif instead := text.partition(_INSTEAD)[2]:
                said.append({"type": "text", "text": instead})
        elif block["type"] != "text":
            said.append(block)
        elif (text := _cleaned(block)) and not _is_injected(text):
            said.append({"type": "text", "text": text})
    is_human = (entry.get("origin") or {}).get("kind", "human") == "human"
    if is_human and any(x["type"] == "text" for x in said):
        yield {"role": "user", "content": said}


def _cleaned(block: dict[str, Any]) -> str:
    return _REMINDER.sub("", block["text"] or "").strip()


def _is_injected(text: str) -> bool:
    return is_markup(text) or text.startswith(_INTERRUPTED) or bool(_HOOK.match(text))
