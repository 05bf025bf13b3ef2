"""`reflexion models`: what the embedded models take on disk, and removing them."""

from argparse import Namespace
from pathlib import Path

from rich.filesize import decimal

from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import remove
from langgraph_reflexion.models import embeddings
from langgraph_reflexion.models.embedded.checkpoints import CHECKPOINTS
from langgraph_reflexion.models.hub import folder_of


def main(options: Namespace) -> int:
    places = {name: [folder_of(x.repository), x.file] for name, x in CHECKPOINTS.items()}
    places["embeddings"] = [folder_of(embeddings.REPOSITORY)]
    terminal = Terminal()
    if options.action != "remove":
        owners: dict[Path, str] = {}  # two models may share a download
        for name, paths in places.items():
            owners |= {path: name for path in _present(paths) if path not in owners}
        rows = [[name, decimal(_size(x)), str(x)] for x, name in owners.items()]
        if rows:
            terminal.table([["Model", "Size", "Path"], *rows], wrap_from=2)
        else:
            terminal.line("No model is downloaded.")
        return 0
    if options.name not in places:
        raise InputError(f"Unknown model {options.name!r}. Use {', '.join(places)}.")
    found = _present(places[options.name][: 1 if options.keep_converted else None])
    for path in found:
        size = _size(path)
        remove(path)
        terminal.line(f"Removed {path} ({decimal(size)}).")
    if not found:
        terminal.line(f"Nothing of {options.name} is left to remove.")
    return 0


def _present(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.exists()]


def _size(path: Path) -> int:
    return sum(x.lstat().st_size for x in (path, *path.rglob("*")) if not x.is_dir())
