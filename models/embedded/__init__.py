"""The embedded model: its files, their conversion, and the two engines that serve them."""

from importlib.resources import files

VOCABULARY = "vocabulary.gguf"  # the tokenizer's file in an OpenVINO model's folder


def chat_template(name: str) -> str:
    """Read one of our templates, for a model whose published one cannot carry tool calls."""
    return (files(__name__) / "templates" / name).read_text(encoding="utf-8")
