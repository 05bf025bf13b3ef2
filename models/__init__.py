"""Chat models by name, the default embedding, and a scripted model for tests."""

from langgraph_reflexion.models.embeddings import MultilingualEmbeddings
from langgraph_reflexion.models.names import load_model
from langgraph_reflexion.models.scripted import ScriptedChatModel

__all__ = ["MultilingualEmbeddings", "ScriptedChatModel", "load_model"]
