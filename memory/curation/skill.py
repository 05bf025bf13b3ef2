"""What makes a Markdown file a skill, by the Agent Skills specification."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase, digits

import yaml

from langgraph_reflexion.core.documents import parse_yaml
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.lesson import Lesson

FILE = "SKILL.md"
NAME_CHARACTERS, DESCRIPTION_CHARACTERS = 64, 1024
DESCRIPTION = (
    "Lessons from earlier work in this project, each approved by a person or proven by "
    "measurement. Use before starting a task here, and when a command or a tool fails."
)
_IN_A_NAME = set(ascii_lowercase + digits + "-")
_ARGUMENT = re.compile(r"(?<!\\)(?=\$(\d|ARGUMENTS))")


def vouched_for(lessons: Sequence[Lesson]) -> list[Lesson]:
    """A skill travels without its trials, so it holds nothing that is still being measured."""
    return [lesson for lesson in lessons if lesson.status in ("approved", "proven")]


def literal(text: str) -> str:
    """The text with nothing that an editor would run or fill in.

    As it loads a skill, Claude Code runs !`command` and ```! blocks, and fills in $1 or $ARGUMENTS.
    """
    return _ARGUMENT.sub(r"\\", text.replace("!`", "! `").replace("```!", "``` !"))


def with_frontmatter(old: bytes, path: Path) -> bytes:
    """The file's content under a valid frontmatter. One that it has is checked, and kept."""
    name = Path(os.path.normpath(path.absolute())).parent.name
    if len(name) > NAME_CHARACTERS or not (set(name) <= _IN_A_NAME and all(name.split("-"))):
        raise InputError(
            f"A skill is named after its folder, and {name!r} cannot be its name. Use at most "
            f"{NAME_CHARACTERS} of a-z and 0-9, with single hyphens between, as in team-lessons."
        )
    old = old.removeprefix(b"\xef\xbb\xbf")
    lines = [line.rstrip() for line in old.lstrip().splitlines()]
    if lines[:1] != [b"---"] or b"---" not in lines[1:]:
        fields = yaml.safe_dump(
            {"name": name, "description": DESCRIPTION}, sort_keys=False, width=999
        )
        new = f"---\n{fields}---" + "\n\n" * bool(old)
        return new.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode() + old
    frontmatter = b"\n".join(lines[: lines.index(b"---", 1)]).decode(errors="replace")
    own = next(iter(parse_yaml(frontmatter, path)), None)
    if not isinstance(own, dict) or str(own.get("name")) != name:
        raise InputError(f"The frontmatter of {path} needs `name: {name}`, as its folder is named.")
    said = own.get("description")
    if not isinstance(said, str) or not said.strip() or len(said) > DESCRIPTION_CHARACTERS:
        raise InputError(
            f"The frontmatter of {path} needs a description of 1 to {DESCRIPTION_CHARACTERS:,} "
            "characters."
        )
    return old.lstrip()
