"""The lessons in use, as Markdown for a system prompt, an `AGENTS.md` or a skill."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from textwrap import indent

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.prompting import inert, paragraphs
from langgraph_reflexion.core.text import headline, one_line
from langgraph_reflexion.memory.curation import skill
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.masks import Mask
from langgraph_reflexion.memory.privacy.values import names_in
from langgraph_reflexion.memory.relations import current

START, END = b"<!-- reflexion lessons -->", b"<!-- end of reflexion lessons -->"
_SECTION = re.compile(rb"^(\xef\xbb\xbf)?%s\r?$.*^%s" % (START, END), re.MULTILINE | re.DOTALL)
_MARKUP = re.compile(r"<(?=[\w/!?])|(?<=\])[(:]|^[#>+*=~-]|^`(?=``)|\\(?=[<(])")


def in_use(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Those that reach everyone."""
    shared = (lesson for lesson in lessons if lesson.audience == "everyone")
    return [lesson for lesson in shared if lesson.reach in ("every task", "similar tasks")]


def as_markdown(lessons: Sequence[Lesson]) -> str:
    standing = [x for x in in_use(lessons) if x.house or x.tool]
    shown = current(standing)
    house = [_item("", x.addressed_text) for x in standing if x.id in shown]
    similar = [_item(_scope(x), x.text) for x in in_use(lessons) if x not in standing]
    return paragraphs("## Lessons", "\n".join([*house, *similar])) + "\n"


def write_markdown(lessons: Sequence[Lesson], path: Path) -> int:
    """Write or replace our own section of the file, which may also hold a person's text."""
    try:
        old = path.read_bytes() if path.exists() else b""
        if b"\0" in old:
            raise InputError(f"{path} is not UTF-8 text. Save it as that, or name a new file.")
        if path.name == skill.FILE:
            old, lessons = skill.with_frontmatter(old, path), skill.vouched_for(lessons)
            text = skill.literal(as_markdown(lessons))
            path.parent.mkdir(parents=True, exist_ok=True)
        else:
            text = as_markdown(lessons)
        ours = b"\n".join([START, text.encode(errors="replace"), END])
        ours = ours.replace(b"\n", b"\r\n" if b"\r\n" in old else b"\n")
        new, found = _SECTION.subn(lambda match: (match[1] or b"") + ours, old)
        with replacing(path) as partial:
            partial.write_bytes(new if found else old + b"\n\n" * bool(old) + ours + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return len(in_use(lessons))


def _scope(lesson: Lesson) -> str:
    """The words that name a lesson's task. A customer's request is theirs, and is left out."""
    if lesson.user:
        return "Where it applies: "
    task = lesson.task or ""
    task = Mask(set[str]().union(*names_in(task, shortest=1)))(task) if lesson.run_id else task
    return f'For tasks like "{_text(headline(task, 100))}": '


def _item(opening: str, text: str) -> str:
    """A list item. Several lines go in a code block, unless they hold a link and need escapes."""
    lines = inert(text).strip().splitlines()
    if len(lines) < 2 or "](" in text:
        return f"- {opening}" + "\n  ".join(filter(None, map(_text, lines)))
    fence = "`" * max([3, *(1 + len(list(run)) for mark, run in groupby(text) if mark == "`")])
    block = indent("\n".join([fence, *lines, fence]), "  ")
    return f"- {opening.strip()}\n{block}" if opening else f"- {block.lstrip()}"


def _text(text: str) -> str:
    """The text on one line, escaped so that it opens no heading, link, image or tag."""
    return _MARKUP.sub(r"\\\g<0>", inert(one_line(text)))
