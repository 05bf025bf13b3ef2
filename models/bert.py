"""A BERT sentence encoder in NumPy.

The multilingual model is published as safetensors, and every library that reads those needs torch.
"""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from threadpoolctl import ThreadpoolController

# The same vocabulary from `tokenizer.json` would take 300 MB of memory instead of 50.
FILES = CONFIG, VOCABULARY, WEIGHTS = "config.json", "sentencepiece.bpe.model", "model.safetensors"
START, END, UNKNOWN = 0, 2, 3  # the model's other ids are SentencePiece's plus one
MAX_TOKENS = 128  # the length that the model was trained on
# BLAS repacks a large matrix for every product, which triples the cost of a short text. It takes
# strips of this many columns as they are.
STRIP = 32
_WORDS = "embeddings.word_embeddings.weight"

Matrix = NDArray[np.float32]


class Encoder:
    """Mean-pooled, unit-length sentence vectors."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._tokenizer = SentencePieceProcessor(model_proto=(folder / VOCABULARY).read_bytes())
        # The word table is four fifths of the file, so its rows are read as they are needed.
        self._words = safe_open(folder / WEIGHTS, framework="numpy").get_slice(_WORDS)
        # Opened again, so that the pages of the other weights do not stay mapped.
        with safe_open(folder / WEIGHTS, framework="numpy") as file:
            names = set(file.keys()) - {_WORDS}
            self._weights: dict[str, Matrix] = {name: file.get_tensor(name) for name in names}
        for name, weights in self._weights.items():
            if name.startswith("encoder") and weights.ndim == 2:
                strips = weights.reshape(-1, STRIP, weights.shape[1]).swapaxes(1, 2)
                self._weights[name] = np.ascontiguousarray(strips)
        self._blas = ThreadpoolController().select(user_api="blas")

    def encode(self, texts: Sequence[str]) -> Matrix:
        # BLAS's threads spin while they wait: beside a busy model, that costs 15 times the work.
        with self._blas.limit(limits=1):
            return self._encode(texts)

    def _encode(self, texts: Sequence[str]) -> Matrix:
        """All texts in one pass, laid end to end so that nothing is padded."""
        tokens = [self._tokens(text) for text in texts]
        order = np.argsort([len(ids) for ids in tokens], kind="stable")
        lengths = [len(tokens[index]) for index in order]
        x = np.concatenate([self._words[i : i + 1] for index in order for i in tokens[index]])
        positions = np.concatenate([np.arange(length) for length in lengths])
        x += self._weights["embeddings.position_embeddings.weight"][positions]
        x += self._weights["embeddings.token_type_embeddings.weight"][0]
        x = self._norm(x, "embeddings")
        for layer in range(self._layers):
            x = self._layer(x, f"encoder.layer.{layer}", lengths)
        pooled: Matrix = np.add.reduceat(x, np.cumsum([0, *lengths[:-1]]))[np.argsort(order)]
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        return pooled

    def _tokens(self, text: str) -> list[int]:
        pieces = self._tokenizer.encode(text.encode(errors="replace").decode())[: MAX_TOKENS - 2]
        return [START, *(piece + 1 if piece else UNKNOWN for piece in pieces), END]

    def _layer(self, x: Matrix, name: str, lengths: list[int]) -> Matrix:
        projected = [
            self._dense(x, f"{name}.attention.self.{part}") for part in ("query", "key", "value")
        ]
        mixed, start = np.empty_like(x), 0
        for length, same in groupby(lengths):
            rows = slice(start, start + length * len(list(same)))
            mixed[rows] = self._attend([part[rows] for part in projected], length)
            start = rows.stop
        x += self._dense(mixed, f"{name}.attention.output.dense")
        x = self._norm(x, f"{name}.attention.output")
        x += self._dense(
            _gelu(self._dense(x, f"{name}.intermediate.dense")), f"{name}.output.dense"
        )
        return self._norm(x, f"{name}.output")

    def _attend(self, projected: list[Matrix], length: int) -> Matrix:
        width = projected[0].shape[1] // self._heads
        q, k, v = (
            part.reshape(-1, length, self._heads, width).swapaxes(1, 2) for part in projected
        )
        scores = q @ k.swapaxes(2, 3) * width**-0.5
        scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Matrix = (scores / scores.sum(axis=-1, keepdims=True)) @ v
        return mixed.swapaxes(1, 2).reshape(projected[0].shape)

    def _dense(self, x: Matrix, name: str) -> Matrix:
        strips, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        y = np.empty((len(x), len(bias)), np.float32)
        np.matmul(x, strips, out=y.reshape(len(x), -1, STRIP).swapaxes(0, 1))
        y += bias
        return y

    def _norm(self, x: Matrix, name: str) -> Matrix:
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(axis=1, keepdims=True) + 1e-12)
        x *= self._weights[f"{name}.LayerNorm.weight"]
        x += self._weights[f"{name}.LayerNorm.bias"]
        return x


def _gelu(x: Matrix) -> Matrix:
    """The tanh form, since NumPy has no erf; computed in place, since it is the largest array."""
    y = x * x
    y *= 0.0356774
    y += 0.7978846
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y
