"""A module that has moved since a release still imports under its old path."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

ROOT = "langgraph_reflexion."
MOVED = {
    "graphs.batch": "experiments.batch",
    "graphs.comparison": "experiments.comparison",
    "graphs.display": "experiments.display",
    "memory.connection": "memory.chroma.connection",
    "memory.database": "memory.chroma.database",
    "memory.deadline": "core.deadline",
    "memory.experience": "memory.mistakes",
    "memory.ledger": "memory.chroma.ledger",
    "memory.sheet": "memory.chroma.transaction",
    "memory.transfer": "memory.chroma.transfer",
    "models.batching": "core.batching",
    "models.errors": "core.errors",
    "models.files": "core.files",
    "nodes.evaluators.python_runner": "nodes.evaluators.python.runner",
    "nodes.lessons": "memory.sources.rules",
    "nodes.parts": "nodes.loop",
    "nodes.result": "core.result",
    "nodes.support": "core",
    "nodes.support.asking": "models.asking",
    "nodes.support.meter": "models.meter",
    "nodes.support.quiet": "nodes.quiet",
    "nodes.support.remembering": "memory.learner",
}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        old = name.removeprefix(ROOT)
        folder, _dot, file = old.rpartition(".")
        new = MOVED.get(old) or (folder in MOVED and f"{MOVED[folder]}.{file}")
        return ModuleSpec(name, self, loader_state=ROOT + new) if new and old != name else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        new = import_module(module.__spec__.loader_state)
        if hasattr(new, "__path__"):  # a folder stays itself, since its files may have parted
            vars(module).update({name: vars(new)[name] for name in vars(new).get("__all__", ())})
            module.__path__ = []
        else:
            sys.modules[module.__name__] = new


def keep_importable() -> None:
    sys.meta_path.insert(0, _Forwarder())
