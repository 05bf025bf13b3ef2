"""The default embedding: multilingual, on the CPU, with neither torch nor a key."""

import threading
from functools import cache

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.models import bert
from langgraph_reflexion.models.hub import fetch

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"  # pinned: stored vectors depend on it

_loading = threading.Lock()
_batches = Batcher[str, list[float]](32)


class MultilingualEmbeddings(Embeddings):
    """paraphrase-multilingual-MiniLM-L12-v2. It downloads (480 MB) at its first use."""

    model = REPOSITORY

    @property
    def loaded(self) -> bool:
        return bool(_encoder.cache_info().currsize)

    def load(self) -> None:
        """Download and load the model now, instead of at its first use."""
        with _loading:
            _encoder()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        self.load()
        return _batches.run(texts, lambda batch: _encoder().encode(batch).tolist())

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def _encoder() -> bert.Encoder:
    return bert.Encoder(fetch(REPOSITORY, bert.FILES, size="480 MB", revision=REVISION))
