"""Run one workload on this code and on a release, in turns, each in a process of its own."""

import io
import multiprocessing
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

RELEASE = "426b5c9"
ROOT = Path(__file__).parents[1]

Workload = Callable[..., Iterator]


def in_turns(workload: Workload, *arguments: object) -> tuple[list, list]:
    """What the generator yields here, and in the release. Only one of them runs at a time."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=-1)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(Path(folder, "langgraph_reflexion"), filter="data")
        sides = [stack.enter_context(_side(x, workload, arguments)) for x in ([], [folder])]
        now, then = zip(*zip(*sides, strict=True), strict=True)
    return list(now), list(then)


@contextmanager
def _side(first_on_path: list[str], workload: Workload, arguments: tuple) -> Iterator[Iterator]:
    context, path = multiprocessing.get_context("spawn"), sys.path
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, first_on_path, workload, arguments))
    sys.path = [*first_on_path, *path]  # the child starts with it
    process.start()
    sys.path = path
    theirs.close()
    ours.recv()  # so that its imports slow nobody
    with closing(ours):
        yield iter(lambda: ours.send("next") or ours.recv(), None)
    process.join()


def _serve(pipe, first_on_path: list[str], workload: Workload, arguments: tuple) -> None:
    loaded_from = sys.modules["langgraph_reflexion.memory"].__file__
    assert all(map(loaded_from.startswith, first_on_path))
    pipe.send("ready")
    steps = workload(*arguments)
    while pipe.recv():
        pipe.send(step := next(steps, None))
        if step is None:
            return
