"""Who asked what. Turns are read by length, punctuation and repetition, in any language alike."""

from collections.abc import Sequence

import regex
from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_reflexion.core.conversation.messages import full_text, own_words, run_mark
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest

# LangChain and deepagents tag the human messages that they write. A log may keep only the text.
_TAGS = {"lc_source", "read_file_media_result", "deepagents_notification"}
_OPENINGS = (
    "Here is a summary of the conversation to date:",
    "You are in the middle of a conversation that has been summarized.",
)

ASKS = regex.compile("[?¿\u037e\u055e\u061f፧᥅‽⁇-⁉⳺⳻⸮꘏꛷︖﹖？]")  # Unicode has no class for these
_EXCLAIMS = regex.compile(r"[!！\p{Emoji_Presentation}]")
_VALUE = regex.compile(r'[\d@`"“«「:：]')  # a number, an address, or something quoted or presented
_WORD, _PHRASE, _SENTENCE = 12, 24, 60  # the most characters of each, as `_spelled` counts them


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
    while start and (whole or _continues(messages[places[start - 1] : places[start] + 1])):
        start -= 1
    if not start and places[1:2] == [places[0] + 2]:  # a lone word may be a greeting
        first, reply, second = map(own_words, messages[places[0] : places[1] + 1])
        invited = ASKS.search(reply) and not (ASKS.search(first) or _echoes(second, reply, 0.3))
        start = 1 if invited and len(_spelled(first)) <= _WORD < len(_spelled(second)) else 0
    return own_words(messages[places[start]]) or task


def closing_place(messages: Sequence[BaseMessage]) -> int:
    """Where the closing pleasantries begin. It is the end if there are none, or in doubt."""
    end = len(messages)
    first_result = next((n for n, x in enumerate(messages) if x.type == "tool"), end)
    for place in reversed(request_places(messages)[1:]):
        if not _closes(messages[place - 1 : end], has_tools=first_result < place):
            break
        end = place
    return end


def _continues(turns: Sequence[BaseMessage]) -> bool:
    """Whether the second of two user's turns only agrees, answers or reacts to the reply."""
    first, reply, text = own_words(turns[0]), full_text(turns[-2])[-300:], own_words(turns[-1])
    opening = regex.split(r"\p{Terminal_Punctuation}", text)[0]
    if ASKS.search(text) or len(_spelled(opening)) <= _WORD:
        return not ASKS.search(text)
    reacts = ASKS.search(reply) or _EXCLAIMS.search(text)
    if _echoes(text, first) and not reacts:  # another request of the same form
        return False
    if _VALUE.search(text):  # once tools have run, a question may only offer more help
        return _echoes(text, reply, 0.3) or bool(ASKS.search(reply) and len(turns) <= 3)
    return _echoes(text, reply, 0.3) or len(_spelled(text)) <= (_SENTENCE if reacts else _PHRASE)


def _closes(turns: Sequence[BaseMessage], *, has_tools: bool) -> bool:
    """Whether the user's turn after an answer, with its reply, only exchanges good wishes."""
    answer, text, *replies = map(own_words, turns)
    said = text + (reply := "".join(replies).strip())
    if len(replies) != 1 or ASKS.search(said) or _VALUE.search(said) or _echoes(text, reply):
        return not (replies or ASKS.search(text))  # with no reply, only `answer` can be judged
    # Without tools, the reply may itself be the work: what was agreed to, or a revision.
    may_answer = ASKS.search(answer) or _echoes(reply, answer) or not _EXCLAIMS.findall(said)[1:]
    opens_briefly = len(_spelled(regex.split(r"\p{Sentence_Terminal}", reply)[0])) <= _PHRASE
    return bool(opens_briefly and _EXCLAIMS.search(reply[-4:]) and (has_tools or not may_answer))


def _spelled(text: str) -> str:
    """A text's words, about as long in any script: Han counts thrice, Hangul twice, marks not."""
    words = " ".join(regex.findall(r"\w+", text.casefold()))
    return regex.sub(r"(\p{Han})|(\p{Hangul})|\p{Mn}", r"\1\1\1\2\2", words)


def _echoes(text: str, other: str, share: float = 0.5) -> bool:
    """Whether the other text holds more than that share of this one's runs of four characters."""
    own, its = (regex.findall("....", f" {_spelled(x)} ", overlapped=True) for x in (text, other))
    return len({*own} & {*its}) > share * len({*own})
