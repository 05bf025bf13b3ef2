"""Normalize short answers for comparison, and find the final answer in a longer reply."""

import string
from decimal import MAX_PREC, Context, Decimal
from unicodedata import normalize

import regex

# Applied in this order, after case and width are gone.
_TIDYING = [
    (r"[\p{Cf}\p{Variation_Selector}'’]|(?<=\p{L})\.(?=\p{L})", ""),
    (r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", ""),
    (r"\p{Dash}", "-"),
    ("⁄", "/"),
    ("!=", "≠"),
    (r"-(\p{Sc})", r"\1-"),
]
_UNSPACED = r"[\u3040-\u9fff]"  # each Chinese or Japanese character is a word
_LETTER = rf"[\w--{_UNSPACED}]"
_NUMBER = r"(?:\d++(?:\.\d++)?|(?<!\.)\.\d++)(?:e[+-]?\d{1,3})?"
_WORD = regex.compile(
    rf"""
      (?<!{_LETTER}) (?P<number>-?{_NUMBER}) (?!{_LETTER}|\.\d)
    | (?<!{_LETTER}) -?\d*+ (?:(?<!\.)\.\d++)++ {_LETTER}*     # a version, or 1.5km
    | (?<!\w) [a-z] (?:\#|-(?![\w-]))                          # C#, or the grade A-
    | (?:(?<!\w) - (?=\d|[a-z]\b))? {_LETTER}+ | {_UNSPACED}
    | [+<>≤≥≠±√×÷^\p{{Emoji_Presentation}}]                    # signs that carry meaning
    | (?<=(?:\d|\b[a-z])[ ]?) [/*] (?=[ ]?(?:\d|[a-z]\b))
    """,
    regex.VERBOSE | regex.V1,
)
# In "A, C" and in "plan A" it is no article.
_ARTICLE = regex.compile(r"(?<![\w-])(?:the|an|a(?!\s+\p{L}\b))\s+(?=\W*\w)")
_PUNCTUATION = regex.compile(
    rf"((?<!\S)-(?=\$?\.?\d)|(?<![^\s\d$-])\.(?=\d))|[{regex.escape(string.punctuation)}]"
)
_HEADING = regex.compile(r"(?:^|\s)####[ \t]*+(\S.*)\Z")
_BOX = regex.compile(r"\\boxed(\{((?:[^{}]++|(?1))*+)\})")
_LABEL = regex.compile(
    r"""
    (?: ^ | [.,;!:] | \b(?:so|thus|hence|therefore) ) [ *_#]*+
    (?:(?:the|my|our)[ ])? (?:(?:final|correct)[ ])? answer [*_]*+ (?:[ ]is\b:?|:) [\s*_]*+
    | <answer>\s*+ | 答案(?:是[:：]?|[:：])
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.MULTILINE,
)
_ENDING = 2000  # characters in which a final answer is looked for


def words(written: str) -> list[str]:
    """Split a text into words, without case, punctuation or articles, and normalize numbers."""
    text = regex.sub(r"(?<=\d)(?=\p{Dt=Super})", "^", written)  # or 2² would become 22
    text = normalize("NFKC", regex.sub(r"(?=\p{Dt=Fraction})", " ", text)).casefold()
    for pattern, replacement in _TIDYING:
        text = regex.sub(pattern, replacement, text)
    if not regex.search(r"\w", text):  # in an answer such as "> )", punctuation is all there is
        return regex.findall(r"\S", text) or written.split()
    found = _WORD.finditer(_ARTICLE.sub("", text))
    return [_number(x[0]) if x["number"] else x[0] for x in found] or written.split()


def hotpot_words(text: str) -> list[str]:
    """Split a text as HotpotQA's script does, except that a number keeps its sign and point."""
    text = _PUNCTUATION.sub(r"\1", regex.sub(r"(?<!\S)\p{Dash}(?=\d)", "-", text.lower()))
    return regex.sub(r"\b(?:a|an|the)\b", " ", text).split()


def worked_result(text: str) -> str | None:
    """The result that ends a worked solution: GSM8K's `#### 18`, or MATH's `\\boxed{18}`."""
    ending = regex.sub(r"(?r)(?:\s|\$|\\\])+\Z", "", text[-_ENDING:]).rpartition("\n")[2]
    boxes = list(_BOX.finditer(ending))
    if not boxes:
        return heading[1] if (heading := _HEADING.search(ending)) else None
    before, after = ending[: boxes[0].start()], ending[boxes[-1].end() :]
    hedged = regex.search(r"\b(?:or|not)\W*$", before) or regex.search(r"\d|\b(?:or|not)\b", after)
    if hedged or len({box[2] for box in boxes}) > 1:
        return None
    return regex.sub(r"\\text\b|\\(?=[$%])|\\[,!]", "", boxes[0][2])


def final_answer(text: str) -> str | None:
    """The marked answer that ends a reply, as in "The answer is 18", or `None`."""
    ending = (worked_result(text) or text[-_ENDING:]).strip().removesuffix("</answer>").rstrip()
    rests = (ending[label.end() :] for label in _LABEL.finditer(ending))
    # From the last line's first label, so that "Answer: 1. Answer: 2" is not taken for 2.
    rest = next((rest for rest in rests if "\n" not in rest), None)
    if rest is None:
        return worked_result(text)
    return rest[again.end() :] if (again := _LABEL.match(rest)) else rest


def _number(text: str) -> str:
    if regex.match(r"0\d", text):  # a code, such as 007
        return text
    return f"{Decimal(text).normalize(Context(MAX_PREC)):f}" if Decimal(text) else "0"
