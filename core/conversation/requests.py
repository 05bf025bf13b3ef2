"""Who asked what. Not every human message is the user's, and not every turn is a new request.

The word lists here only file a turn under a request. Nothing is dropped by them.
"""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_reflexion.core.conversation.messages import full_text, own_words, run_mark
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import stems, words

# LangChain and deepagents tag the human messages that they write. A log may keep only the text.
_TAGS = {"lc_source", "read_file_media_result", "deepagents_notification"}
_OPENINGS = (
    "Here is a summary of the conversation to date:",
    "You are in the middle of a conversation that has been summarized.",
)

_FLAGS = re.IGNORECASE | re.VERBOSE
_THANKS = re.compile(r"\b(?:thank|thx|bye|goodbye|cheers|merci|danke|gracias)|谢|再见|#STOP#", re.I)
_WELCOME = re.compile(r"\bwelcome\b|\bpleasure\b|\bgoodbye\b|\bno problem\b|不客气|不用谢", re.I)
_COURTESY = re.compile(
    r"""(?:\W*(?:yes|yeah|yep|no|nope|ok|okay|alright|sure|please|thanks?|you|go|ahead|on|do|it|so
    |that['’]?s|that|is|all|fine|right|correct|confirm(?:ed)?|proceed|continue|sounds|good|great
    |perfect|of|course|exactly|i|would|be|hi|hello|hey|there|bye|goodbye|cheers|very|much|a|lot
    |for|now|your|help|oui|merci|ja|bitte|danke|s[ií]|por|favor|gracias)\b
    |\W*[是好对的吧请谢可以嗯你您再见])+\W*""",
    _FLAGS,
)
_QUESTION = re.compile(r"[^.!?。！？]*+[?？]|\bplease (?:provide|confirm|specify|tell)\b.*", re.I)
_OFFER = re.compile(r"\b(?:else|further|other)\b|还有", re.IGNORECASE)


def is_injected(message: BaseMessage) -> bool:
    """Whether a program wrote this human message: a summary, a grader's note, a skill."""
    tagged = not _TAGS.isdisjoint(message.additional_kwargs) or message.name == "rubric_grader"
    return tagged or full_text(message).startswith(_OPENINGS)


def request_places(messages: Sequence[BaseMessage]) -> list[int]:
    """The places where the user spoke. A message between two replies of one run is not theirs."""
    places, run, replied_at = list[int](), None, 0
    for place, message in enumerate(messages):
        if isinstance(message, HumanMessage) and not is_injected(message):
            places.append(place)
        elif mark := run_mark([message]):
            while mark["run"] == run and places and places[-1] > replied_at:
                places.pop()
            run, replied_at = mark["run"], place
    return places


def last_request(messages: Sequence[BaseMessage]) -> int:
    """The place of the user's last message, or else of the summary that has replaced it."""
    places = request_places(messages) or [n for n, x in enumerate(messages) if x.type == "human"]
    if not places:
        raise InputError('There is no task: "messages" needs a human message.')
    return places[-1]


def exchange(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The conversation up to the user's last message, and what followed it."""
    if places := request_places(messages):
        return list(messages[: places[-1] + 1]), list(messages[places[-1] + 1 :])
    if (mark := run_mark(messages)) and "request" in mark:
        return [HumanMessage(mark["request"])], list(messages)
    last_request(messages)
    raise InputError("There is no task: a summary has replaced what the user said.")


def task_of(messages: Sequence[BaseMessage]) -> str:
    request = messages[last_request(messages)]
    if not (request.content.strip() if isinstance(request.content, str) else request.content):
        raise InputError("There is no task: the last human message is empty.")
    return full_text(request)


def task_id_of(messages: Sequence[BaseMessage], given: object = None) -> str:
    if given is None:
        return digest(*(message.content for message in messages))
    if type(given) not in (str, int) or given == "":
        raise InputError(f"task_id is {given!r}. Use text or a whole number.")
    return str(given)


def run_id_of(messages: Sequence[BaseMessage]) -> str | None:
    """An id for the run that serves the last request, from that message's id if it has one."""
    request = messages[last_request(messages)]
    return digest("run", request.id, str(request.text)) if request.id else None


def request_of(messages: Sequence[BaseMessage], *, whole: bool = False) -> str:
    """What memory files a conversation under. With `whole`, all of it is one episode."""
    task, places = task_of(messages), request_places(messages) or [last_request(messages)]
    start = len(places) - 1
    while start and (whole or _continues(messages, places[start])):
        start -= 1
    texts = [own_words(messages[place]) for place in places[start:]]
    return next((text for text in texts if not _is_courtesy(text)), texts[0]) or task


def closing_place(messages: Sequence[BaseMessage]) -> int:
    """Where the closing pleasantries begin, which is the end if there are none."""
    end = len(messages)
    for place in reversed(request_places(messages)):
        text, replies = own_words(messages[place]), messages[place + 1 : end]
        if _asks(text) or not _THANKS.search(text) or any(x.type == "tool" for x in replies):
            break
        welcomed = not replies or _WELCOME.search(full_text(replies[-1]))
        if not (welcomed or (place and _is_courtesy(text) and not _questions(messages, place))):
            break
        end = place
    return end


def _continues(messages: Sequence[BaseMessage], place: int) -> bool:
    """Whether the user only agreed, or answered what they were asked."""
    text = own_words(messages[place])
    if _is_courtesy(text):
        return True
    if _asks(text) or not (questions := _questions(messages, place)):
        return False
    opening = re.split(r"[,.!，。！]", text, maxsplit=1)[0]
    detail = len(words(text)) <= 3 or re.search(r"[\d@]", text)
    return bool(detail or _is_courtesy(opening) or stems(text) & stems(questions))


def _questions(messages: Sequence[BaseMessage], place: int) -> str:
    """What the reply before that place asks. An offer of more help asks nothing."""
    found = _QUESTION.findall(full_text(messages[place - 1])[-600:]) if place else []
    return " ".join(question for question in found if not _OFFER.search(question))


def _is_courtesy(text: str) -> bool:
    return len(text) < 80 and bool(_COURTESY.fullmatch(text))


def _asks(text: str) -> bool:
    return "?" in text or "？" in text
