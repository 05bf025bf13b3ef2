"""The default embedding: multilingual, on the CPU, with neither torch nor a key."""

import threading
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.models import bert
from langgraph_reflexion.models.hub import fetch

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"  # pinned: stored vectors depend on it
BATCH = 32

_turn = threading.Lock()
_waiting: SimpleQueue[tuple[str, Future[list[float]]]] = SimpleQueue()


class MultilingualEmbeddings(Embeddings):
    """paraphrase-multilingual-MiniLM-L12-v2. It downloads (480 MB) at its first use."""

    model = REPOSITORY

    @property
    def loaded(self) -> bool:
        return bool(_encoder.cache_info().currsize)

    def load(self) -> None:
        """Download and load the model now, instead of at its first use."""
        with _turn:
            _encoder()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        vectors = [Future[list[float]]() for _ in texts]
        for request in zip(texts, vectors, strict=True):
            _waiting.put(request)
        # Whoever has the turn also serves the threads that wait: one batch is far cheaper.
        while not all(vector.done() for vector in vectors):
            with _turn:
                if not all(vector.done() for vector in vectors):
                    _serve_batch()
        return [vector.result() for vector in vectors]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def _encoder() -> bert.Encoder:
    return bert.Encoder(fetch(REPOSITORY, bert.FILES, size="480 MB", revision=REVISION))


def _serve_batch() -> None:
    batch = [_waiting.get() for _ in range(min(BATCH, _waiting.qsize()))]
    try:
        rows = _encoder().encode([text for text, _ in batch]).tolist()
    except BaseException as error:
        for _, vector in batch:
            vector.set_exception(error)
        raise
    for (_, vector), row in zip(batch, rows, strict=True):
        vector.set_result(row)
