"""Our own chat templates, for models whose published ones cannot carry tool calls."""

from importlib.resources import files


def chat_template(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")
