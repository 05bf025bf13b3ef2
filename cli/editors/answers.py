"""What memory says to an editor's events: recall at a prompt, check a call, learn at the end."""

import logging
import threading
import time
from argparse import Namespace
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_reflexion.cli.editors.channel import WAIT_SECONDS, fingerprint
from langgraph_reflexion.cli.editors.sessions import Session
from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.cli.objects import open_store
from langgraph_reflexion.core.errors import InputError, ModelError, describe
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.checking import Check
from langgraph_reflexion.memory.recall.prompt import advice_section

logger = logging.getLogger(__name__)

Event = Mapping[str, Any]

CONTEXT_CHARACTERS = 10_000  # of more, Claude Code shows the model only a preview
LEARN_SECONDS = 1  # for which the editor waits. Learning then goes on in the background


class Answers:
    """An open store. `recall` and `check` return their event's own fields of the hook's output."""

    def __init__(self, options: Namespace) -> None:
        self._learner = Learner(open_store(options.memory, options))
        self._learning = ThreadPoolExecutor(1)
        self._warming = threading.Thread(target=self._learner.memory.warm_up, daemon=True)
        self._warming.start()
        self._warm_by = time.monotonic() + WAIT_SECONDS

    def recall(self, event: Event, namespace: str, session: Session) -> dict[str, str]:
        """The prompt's lessons that the session has not had."""
        if not event["prompt"].strip():  # as with an image alone
            return {}
        if not self._is_warm():
            raise ModelError("The embedding model is still loading. Lessons come once it has.")
        learner = self._learner.scoped(namespace)
        # No event lists the agent's tools, so every tool that has a rule counts.
        tools = learner.memory.records().tools_with_rules()
        advice = learner.recall(event["prompt"], tools=tools, follows=session.last_run_id)
        session.run_id = session.last_run_id = advice.run_id
        new: list[str] = []
        for text in (lesson.prompt_text for lesson in advice.lessons):
            size = len(advice_section([*new, text]).encode("utf-16-le", "replace")) // 2
            if size <= CONTEXT_CHARACTERS and fingerprint(text) not in session.shown:
                new.append(text)
        session.shown += map(fingerprint, new)
        return {"additionalContext": advice_section(new)} if new else {}

    def check(self, event: Event, namespace: str, session: Session) -> dict[str, str]:
        """A denial, or nothing. To allow a call would skip the user's own permissions."""
        learner, tool = self._learner.scoped(namespace), event["tool_name"]
        if not (guarded := learner.memory.records().guarding(tool)):
            return {}
        messages: list[BaseMessage] = []
        if any("results" in (lesson.guard or "") for lesson in guarded):  # a transcript is long
            try:
                messages = _conversation(event)
            except Exception as error:
                logger.warning("A call is checked without its transcript. %s", describe(error))
        call = {"name": tool, "args": event.get("tool_input") or {}}
        found = learner.check(messages, call, run_id=session.last_run_id)
        due = [x for x in found.lessons if x.forbids or x.id not in session.sent_back]
        session.sent_back += [x.id for x in due if not x.forbids]
        if not due:
            return {}
        reason = Check(due, found.errors).message
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def learn(self, event: Event, namespace: str, session: Session) -> None:
        """Learn from the turn that has ended. Nobody has said whether it went well."""
        learning = self._learning.submit(self._learn, event, namespace, session.run_id)
        self._is_warm()
        if wait([learning], LEARN_SECONDS).done:
            learning.result()

    def close(self) -> None:
        self._learning.shutdown()
        self._learner.memory.close()

    def _is_warm(self) -> bool:
        """Waits for a load, but not for a download, which would hold up every prompt."""
        self._warming.join(max(0, self._warm_by - time.monotonic()))
        return not self._warming.is_alive()

    def _learn(self, event: Event, namespace: str, run_id: str | None) -> None:
        try:
            messages, answer = _conversation(event), event.get("last_assistant_message")
            # The editor may not have written its last message yet.
            if answer and (messages[-1].type != "ai" or not messages[-1].text.strip()):
                messages.append(AIMessage(answer))
            self._learner.scoped(namespace).learn(messages, run_id=run_id)
        except Exception as error:
            logger.warning("A turn was not learned from. %s", describe(error))
            raise


def _conversation(event: Event) -> list[BaseMessage]:
    """The latest conversation in the event's transcript."""
    if not isinstance(named := event.get("transcript_path"), str) or not named:
        raise InputError("The event names no transcript.")
    if not (path := Path(event.get("cwd") or "", Path(named).expanduser())).is_file():
        raise InputError(f"There is no transcript at {path}.")
    *_, turns = Logs([path]).chats()
    return list(turns[-1].conversation)
