"""The parts of a Markdown document that a translation must keep, and where it may be split."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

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
