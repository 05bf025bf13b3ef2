"""The default embedding, which needs neither torch nor a key, and batching for any other."""

import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import ModelError, status_of
from langgraph_reflexion.core.forking import delaying_forks
from langgraph_reflexion.core.threads import Batcher
from langgraph_reflexion.models.embeddings import bert
from langgraph_reflexion.models.hub import fetch

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"  # pinned: stored vectors depend on it

_NOT_ABOUT_SIZE = (401, 403, 404, 408, 429, 502, 503, 504)

_loading = threading.Lock()
_exact_batches, _quick_batches = (Batcher[str, list[float]](32) for _ in range(2))


class MultilingualEmbeddings(Embeddings):
    """paraphrase-multilingual-MiniLM-L12-v2. It downloads (480 MB) at its first use."""

    model = REPOSITORY

    @property
    def loaded(self) -> bool:
        return bool(_quick_layers.cache_info().currsize)

    def load(self) -> None:
        """Download and load the model now, instead of at its first use."""
        with delaying_forks(), _loading:
            _quick_layers()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return _exact_batches.run(texts, partial(_encode, _exact_layers))

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def embed_quickly(texts: list[str]) -> list[list[float]]:
    """Approximate `MultilingualEmbeddings` with 8-bit weights, in a third of the time.

    Without onnxruntime, it returns the exact vectors.
    """
    return _quick_batches.run(texts, partial(_encode, _quick_layers))


def _encode(layers: Callable[[], bert.Layers], texts: list[str]) -> list[list[float]]:
    with delaying_forks():
        with _loading:
            encoder, loaded = _encoder(), layers()
        vectors: list[list[float]] = encoder.encode(texts, loaded).tolist()
    return vectors


@cache
def _encoder() -> bert.Encoder:
    return bert.Encoder(fetch(REPOSITORY, bert.FILES, size="480 MB", revision=REVISION))


@cache
def _exact_layers() -> bert.Layers:
    return bert.NumpyLayers(_encoder())


@cache
def _quick_layers() -> bert.Layers:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return _exact_layers()
    from langgraph_reflexion.models.embeddings.bert_int8 import Int8Layers

    return Int8Layers(_encoder())


class FittedBatches:
    """Sends texts in batches, and halves a batch that the server refuses.

    Servers do not publish their limit, and each words its error differently.
    """

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._size = sys.maxsize
        self._largest_taken = 0

    def embed(self, texts: list[str]) -> list[list[float]]:
        vectors: list[list[float]] = []
        size = self._size
        while batch := texts[len(vectors) : len(vectors) + size]:
            try:
                vectors += self._request(batch)
            except Exception as error:
                if len(batch) == 1 or _not_about_size(error):
                    raise
                if not vectors:  # if one text fails too, halving is futile
                    vectors += self._request(batch[:1])
                size = (len(batch) + 1) // 2
                # A transient error, or one batch of long texts, must not slow every later call.
                self._size = max(size, self._largest_taken)
        return vectors

    def _request(self, batch: list[str]) -> list[list[float]]:
        vectors = self._embeddings.embed_documents(batch)
        if len(vectors) != len(batch):
            raise ModelError(f"The embedding model gave {len(vectors)} vectors for {len(batch)}.")
        self._largest_taken = max(self._largest_taken, len(batch))
        return vectors


def _not_about_size(error: BaseException) -> bool:
    # By name, since each HTTP library has its own classes.
    unreached = any(word in type(error).__name__ for word in ("Timeout", "Connect"))
    return unreached or status_of(error) in _NOT_ABOUT_SIZE
