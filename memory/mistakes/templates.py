"""Tell which texts say the same, with no model: errors by template, and complaints by words."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from langgraph_reflexion.core.text import stems
from langgraph_reflexion.memory.privacy.values import PIECE
from langgraph_reflexion.memory.relations import are_rivals, contradicts

SLOT = "<*>"
VARIANTS = 3  # that differ in one place, which is then a slot
FEWEST_WORDS = 3  # for a template to say what went wrong
WIDEST_SLOT, LONGEST_TEMPLATE = 4, 80  # tokens
COMPARED = 20  # for each word of a text, the latest groups that have it
ALIKE = 0.5  # the share of their words that two wordings of one point have in common


def template(text: str, given: Iterable[str] = ()) -> str:
    """The text with a slot for each value: one that was `given`, a number, a path, an address."""
    spaced = _spaced(text)
    echoes = (x for x in given if (len(x) > 2 or x.isdigit() or not x.isascii()) and x in text)
    for value in sorted(echoes, key=len, reverse=True):
        spaced = spaced.replace(_spaced(value), f"\0{SLOT}\0") if value != text else spaced
    tokens = spaced.strip("\0").split("\0")
    masked = [SLOT if any(x.isdigit() or x in "@/\\" for x in own) else own for own in tokens]
    if _words(masked) < FEWEST_WORDS:  # then a short number is the message, as in "HTTP 404"
        masked = [
            x if x.isdigit() and len(x) < 4 else y for x, y in zip(tokens, masked, strict=True)
        ]
    return _joined(masked)


def with_more_slots(rare: Collection[str], known: Collection[str]) -> dict[str, str]:
    """A template for each of a tool's `rare` ones that differs from others only in a name.

    It takes a `known` one that has a slot there, or several that each have other words there.
    """
    variants = defaultdict[str, set[str]](set)
    for text in rare:
        for wider in _widened(text):
            variants[wider].add(text)
    found: dict[str, str] = {}
    for wider in sorted(variants, key=lambda x: (-len(x), x)):
        left = variants[wider] - found.keys() - {wider}
        if wider in known or len(left) >= VARIANTS:
            found |= dict.fromkeys(left, wider)
    return found


def by_wording(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text, the commonest one that makes its point. Opposites stay apart."""
    having = defaultdict[str, deque[str]](lambda: deque(maxlen=COMPARED))
    found: dict[str, str] = {}
    for text in sorted(counts, key=lambda x: (-counts[x], x)):
        near = Counter(other for word in sorted(_stems(text)) for other in having[word])
        found[text] = next((x for x, _ in near.most_common(3) if says_the_same(text, x)), text)
        for word in _stems(text) if found[text] == text else ():
            having[word].append(text)
    return found


def says_the_same(one: str, other: str) -> bool:
    alike = overlap(one, other)
    return alike >= ALIKE and not (
        contradicts(one, other) or (alike < 1 and are_rivals(one, other))
    )


def overlap(one: str, other: str) -> float:
    """The share of their words that both texts have."""
    first, second = _stems(one), _stems(other)
    return len(first & second) / len(first | second) if first and second else 0


@lru_cache(4096)
def _stems(text: str) -> frozenset[str]:
    return frozenset(stems(text.replace("_", " ")))


def _widened(text: str) -> Iterator[str]:
    """The template with a slot in place of each short stretch of words."""
    tokens = _spaced(text).replace(_spaced(SLOT), f"\0{SLOT}\0").strip("\0").split("\0")
    places = [n for n, token in enumerate(tokens) if token[:1].isalpha()]
    for first, start in enumerate(places if len(tokens) <= LONGEST_TEMPLATE else ()):
        for width, end in enumerate(places[first : first + WIDEST_SLOT], 1):
            if len(places) - width >= max(FEWEST_WORDS, 1.5 * width):
                yield _joined([*tokens[:start], SLOT, *tokens[end + 1 :]])


def _spaced(text: str) -> str:
    """The text's tokens, between null characters. A script without spaces has one a character."""
    tokens: list[str] = []
    for is_word, characters in groupby(text.replace("\0", " "), _is_in_a_word):
        run = "".join(characters)
        word = run.rstrip(".:") if is_word else ""
        tokens += filter(None, [word, *run[len(word) :]])
    return "\0".join(["", *tokens, ""])


@lru_cache(4096)
def _is_in_a_word(character: str) -> bool:
    piece = PIECE.match(character)
    return not piece["unspaced"] if piece else character in "_-.:/\\@+#"


def _words(tokens: Iterable[str]) -> int:
    return sum(token[:1].isalpha() for token in tokens)


def _joined(tokens: Iterable[str]) -> str:
    """The tokens as text. A list of values is one slot, whatever its length."""
    parts, between = list[str](), None
    for token in tokens:
        if token == SLOT and between is not None:
            del parts[between:]
            continue
        parts.append(token)
        if token not in (" ", ",", "'", '"', "、", "，"):
            between = len(parts) if token == SLOT else None
    return "".join(parts)
