"""The served lesson store. Importing this opens it."""

import os

from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models.names import load_embeddings

memory = LessonStore(
    os.environ.get("REFLEXION_MEMORY") or ".reflexion",
    ledger=os.environ.get("REFLEXION_LEDGER"),  # named, so that it is refused beside a folder
    embeddings=load_embeddings(os.environ.get("REFLEXION_EMBEDDINGS") or "default"),
)
