"""Print text from models and files as text: no markup, no escape sequences."""

import json
import re
import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from langgraph_reflexion.core.text import one_line

# Control characters, the marks that reorder text, and what UTF-8 cannot encode.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Escape the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


class Terminal:
    """Prints lines, fields and tables to standard output or standard error."""

    def __init__(self, *, stderr: bool = False) -> None:
        stream = sys.stderr if stderr else sys.stdout
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
        self._console = Console(stderr=stderr, width=None if stream.isatty() else 200)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(harmless(text), style), soft_wrap=True)

    def field(self, label: str, text: str, style: str = "", indent: int = 2) -> None:
        """Print a labelled text. Its lines are indented, so that none can pass for our own."""
        head = f"{' ' * indent}{one_line(label):<10} "
        body = harmless(text).replace("\n", "\n" + " " * len(head))
        self._console.print(Text.assemble((harmless(head), style), body), soft_wrap=True)

    def table(self, rows: Sequence[Sequence[str]], *, wrap_from: int = 1) -> None:
        """Print rows under the first as a header. Columns before `wrap_from` never wrap."""
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
        for position, title in enumerate(rows[0]):
            table.add_column(title, overflow="fold", no_wrap=position < wrap_from)
        for row in rows[1:]:
            table.add_row(*(Text(harmless(cell)) for cell in row))
        self._console.print(table)
