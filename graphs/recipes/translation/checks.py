"""Check a translation's language, structure, code, links, numbers and terms, but not meaning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, zip_longest
from typing import Any

import regex
from markdown_it import MarkdownIt

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_PARSER = MarkdownIt().enable("table")
_NUMBER = re.compile(r"\d+(?:[.,]\d+|[ \u00a0\u202f]\d{3}(?!\d))*")
_URL = re.compile(r"https?://[!-~]*[A-Za-z0-9/]")
_BLOCKS = {
    "p": "paragraph",
    "ul": "bullet list",
    "ol": "numbered list",
    "li": "list item",
    "tr": "table row",
    "th": "table cell",
    "td": "table cell",
    "blockquote": "quotation",
    "code": "code block",
    "hr": "rule",
    **{f"h{level}": f"level-{level} heading" for level in range(1, 7)},
}

_SCRIPTS = {
    r"chinese|中文|^zh": r"[\u3400-\u9fff]",
    r"japanese|^ja$": r"[\u3040-\u30ff\u3400-\u9fff]",
    r"korean|^ko$": r"[\uac00-\ud7af]",
    r"russian|ukrainian|^ru$": r"[\u0400-\u04ff]",
    r"arabic|^ar$": r"[\u0600-\u06ff]",
    r"english|^en$": r"[A-Za-z]",
}
LEAST_IN_SCRIPT = 0.2  # of the letters; technical text keeps many Latin names
# An English word that is not part of a path, a flag, an address or an identifier.
_ENGLISH = regex.compile(
    r"(?<![A-Za-z\d_./@#$-])[A-Za-z]{3,}(?:-[a-z]+)*(?![A-Za-z\d_@(/=-]|\.[a-z])"
)
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]{2,}", regex.V1)
_TITLE = regex.compile(r"[A-Z]\w*(?:(?: [a-z]+){1,2} [A-Z]\w*)+", regex.A)  # Bank of Japan
_QUOTED = regex.compile(r'"[^"\n]*"|“[^”\n]*”|「[^」\n]*」')
_BRACKETED = regex.compile(r"[(（][^()（）\n]*[)）]")
# The dictionary has these, but technical writing keeps them, as names or as loans.
_KEPT = """
    bash bug cargo curl docker email false git lambda make null ping pip python shell token true vim
    yarn
"""


@dataclass(frozen=True)
class Outline:
    """A document's block types in order, its code, its link targets and its text."""

    blocks: list[str]
    code: Counter[str]
    links: Counter[str]
    prose: str

    @property
    def numbers(self) -> dict[str, str]:
        """Each number, keyed by its digits alone, since separators differ between languages."""
        found = _NUMBER.findall(unicodedata.normalize("NFKC", self.prose))
        return {re.sub(r"\D", "", number).lstrip("0"): number for number in found}


def outline(text: str) -> Outline:
    blocks, code, links, prose = [], Counter[str](), Counter[str](), []
    for token in _PARSER.parse(text):
        if token.nesting >= 0 and token.tag in _BLOCKS and not token.hidden:
            blocks.append(_BLOCKS[token.tag])
        for part in (token, *(token.children or ())):
            if part.tag == "code":
                code[part.content.rstrip("\n")] += 1
            elif target := part.attrs.get("href", part.attrs.get("src")):
                links[str(target)] += 1
            elif part.type == "text":
                links.update(_URL.findall(part.content))
                prose.append(_URL.sub(" ", part.content))
            elif part.type == "html_block":
                prose.append(re.sub(r"<[^<>]*>", " ", part.content))
    return Outline(blocks, code, links, "\n".join(prose))


def split(text: str, size: int) -> list[str]:
    """Split a document between top-level blocks, into pieces of about `size` characters."""
    lines = re.split(r"\r\n?|\n", text)
    starts = {token.map[0] for token in _PARSER.parse(text) if token.level == 0 and token.map}
    pieces = [""]
    for start, end in pairwise(sorted({0, *starts, len(lines)})):
        block = "\n".join(lines[start:end]) + "\n"
        if pieces[-1].strip() and len(pieces[-1]) + len(block) > size:
            pieces.append("")
        pieces[-1] += block
    return [piece.strip("\n") for piece in pieces]


def read_glossary(given: Any) -> dict[str, str]:
    given = given or {}
    if not isinstance(given, Mapping) or not all(
        isinstance(text, str) and text.strip() for pair in given.items() for text in pair
    ):
        raise InputError(
            f"The glossary is {clip(repr(given), 80)}. Map each term to its translation."
        )
    return {term.strip(): wanted.strip() for term, wanted in given.items()}


def terms_in(text: str, glossary: Mapping[str, str]) -> dict[str, str]:
    """Return the glossary entries that the text uses. A longer term hides those inside it."""
    found = {}
    for term in sorted(glossary, key=len, reverse=True):
        pattern = rf"(?<![A-Za-z]){re.escape(term)}(e?s)?(?![A-Za-z])"
        text, count = re.subn(pattern, " ", text, flags=re.IGNORECASE)
        if count:
            found[term] = glossary[term]
    return found


def faults(
    source: str, translation: str, target: str, glossary: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """Return each check's mistakes, by the check's name."""
    before, after = outline(source), outline(translation)
    lost = [number for digits, number in before.numbers.items() if digits not in after.numbers]
    terms = terms_in(before.prose, glossary)
    script = next((x for name, x in _SCRIPTS.items() if re.search(name, target.lower())), None)
    found = {
        "language": _language(before, after, target, script),
        "structure": _structure(before, after),
        "code": _lost("Keep code unchanged", list(before.code - after.code)),
        "links": _lost("Keep link targets unchanged", list(before.links - after.links)),
        "numbers": _lost("Keep numbers as digits", lost),
    }
    complaints = {name: {name: text} if text else {} for name, text in found.items()}
    if (
        script
        and not found["language"]
        and (left := _untranslated(before, after, script, glossary))
    ):
        named = ", ".join(f'"{clip(word, 40)}"' for word in left[:8])
        complaints["language"] = {"untranslated": f"Translate these words into {target}: {named}."}
    if glossary:
        complaints["glossary"] = {
            term: f'Translate "{term}" as "{wanted}".'
            for term, wanted in terms.items()
            if wanted.casefold() not in after.prose.casefold()
        }
    return complaints


def _language(before: Outline, after: Outline, target: str, script: str | None) -> str:
    letters = sum(map(str.isalpha, after.prose))
    if not any(map(str.isalpha, before.prose)):
        return ""
    foreign = script and len(re.findall(script, after.prose)) < letters * LEAST_IN_SCRIPT
    copied = before.prose.split() == after.prose.split()
    return f"The text is not translated into {target}." if foreign or copied or not letters else ""


def _structure(before: Outline, after: Outline) -> str:
    pairs = zip_longest(before.blocks, after.blocks, fillvalue="nothing")
    for number, (wanted, found) in enumerate(pairs, 1):
        if wanted != found:
            return f"Keep the Markdown structure. Block {number} should be: {wanted}, not: {found}."
    return ""


def _lost(rule: str, missing: list[str]) -> str:
    return f"{rule}. Missing: {', '.join(clip(x, 80) for x in missing[:8])}" if missing else ""


def _untranslated(
    before: Outline, after: Outline, script: str, glossary: Mapping[str, str]
) -> list[str]:
    """Return the ordinary words that were left in the source's language.

    Names, code, glossary terms, quotations and a term's original in brackets may stay. `script` is
    a pattern for the target language's letters.
    """
    free = _TITLE.sub(" ", _QUOTED.sub(" ", before.prose))
    asides = {x[1:-1] for x in _BRACKETED.findall(before.prose)}
    text = _BRACKETED.sub(lambda x: x[0] if x[0][1:-1] in asides else " ", after.prose)
    settled = " ".join([*before.code, *glossary, *glossary.values()]).casefold()
    if regex.match(script, "a"):  # the target is English
        found = [x for x in _NOT_LATIN.findall(text) if x in free and x.casefold() not in settled]
    else:
        ordinary = {word for word in _ENGLISH.findall(free) if word.islower()}
        ordinary -= {*_KEPT.split(), *regex.findall(r"[a-z]+", settled)}
        left = (
            word.lower() for word in _ENGLISH.findall(_TITLE.sub(" ", text)) if word[1:].islower()
        )
        found = [x for x in left if x in ordinary and not _dictionary().unknown(x.split("-"))]
    return list(dict.fromkeys(found))


@cache
def _dictionary() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker()
