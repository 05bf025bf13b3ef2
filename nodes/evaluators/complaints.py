"""Turn a command's output into mistakes. The keys are part of the stored format."""

import re

MAX_MISTAKES = 20

_LOCATED = re.compile(r"^\S+?(?::\d+(?::\d+)?|\(\d+,\d+\)):\s*(.+)|^\s+\d+:\d+\s+(.+)")
_POINTER = re.compile(r"\s*--> \S+")
_SUMMARY = re.compile(r"(Found \d+ |\d+ (error|warning|problem|file)s?\b|note:|help:)", re.I)
_MASKS = [
    (re.compile(r"`[^`]*`|\"[^\"]*\"|(?<!\w)'[^']*'|‘[^’]*’|“[^”]*”"), "_"),
    (re.compile(r"(?<!\S)\S*(?:[/\\]\S|\w\.[a-z]{1,4}\b)\S*"), "_"),
    (re.compile(r"(?<![A-Za-z\d])\d+(\.\d+)?"), "N"),  # codes such as E501 stay
]


def complaints(output: str) -> dict[str, str]:
    """The distinct messages in the output, each keyed by its masked form."""
    lines = [line[:500] for line in output.splitlines()[:2000] if line.strip()]
    messages = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if _POINTER.match(following):  # as ruff and rustc print: the message, then its place
            messages.append(line)
        elif located := _LOCATED.match(line):
            messages.append(located[1] or located[2])
    if not messages:
        crashed = any(line.startswith(("Traceback (most", '  File "')) for line in lines)
        messages = lines[-1:] if crashed else lines
    found: dict[str, str] = {}
    for message in (" ".join(message.replace("[*] ", "").split()) for message in messages):
        if any(map(str.isalpha, message)) and not _SUMMARY.match(message):
            found.setdefault(masked(message), message)
    return dict(list(found.items())[:MAX_MISTAKES])


def masked(message: str) -> str:
    """Replace quoted names, paths and numbers, so that a message is the same for any file."""
    for pattern, mask in _MASKS:
        message = pattern.sub(mask, message)
    return message
