"""A BERT sentence encoder, with its layers in NumPy at full precision.

The multilingual model is published as safetensors, and every library that runs those needs torch.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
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
# Weights are kept in strips of this many columns. BLAS repacks a wider matrix for every product,
# which triples the cost of a short text.
STRIP = 32

Matrix = NDArray[np.float32]
Layers = Callable[[Matrix, list[int]], Matrix]
"""Runs the layers on the token embeddings of concatenated texts, given each text's length."""


class Encoder:
    """Turns texts into mean-pooled vectors of unit length."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        self.layers: int = config["num_hidden_layers"]
        self.heads: int = config["num_attention_heads"]
        self._file = folder / WEIGHTS
        self._tokenizer = SentencePieceProcessor(model_proto=(folder / VOCABULARY).read_bytes())
        # The word table is four fifths of the file, so its rows are read as they are needed.
        words = safe_open(self._file, framework="numpy")
        self._words = words.get_slice("embeddings.word_embeddings.weight")
        self._positions = self.weight("embeddings.position_embeddings.weight")
        self._positions += self.weight("embeddings.token_type_embeddings.weight")[0]

    def weight(self, name: str) -> Matrix:
        """Read one tensor. The file is opened each time, so that its pages do not stay mapped."""
        with safe_open(self._file, framework="numpy") as file:
            weight: Matrix = file.get_tensor(name)
        return weight

    def encode(self, texts: Sequence[str], layers: Layers) -> Matrix:
        packs = _packs(map(self._tokens, texts))
        return np.concatenate([self._encode(pack, layers) for pack in packs])

    def _encode(self, texts: list[list[int]], layers: Layers) -> Matrix:
        """Encode the texts in one pass, concatenated so that none needs padding."""
        lengths = [len(ids) for ids in texts]
        x = np.concatenate([self._words[i : i + 1] for ids in texts for i in ids])
        x += np.concatenate([self._positions[:length] for length in lengths])
        pooled: Matrix = np.add.reduceat(layers(x, lengths), np.cumsum([0, *lengths[:-1]]))
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        return pooled

    def _tokens(self, text: str) -> list[int]:
        pieces = self._tokenizer.encode(text.encode(errors="replace").decode())[: MAX_TOKENS - 2]
        return [START, *(piece + 1 if piece else UNKNOWN for piece in pieces), END]


def _packs(texts: Iterator[list[int]]) -> Iterator[list[list[int]]]:
    """Group texts into short passes, since attention costs the square of a pass's length."""
    pack: list[list[int]] = []
    for ids in texts:
        if sum(map(len, pack)) + len(ids) > MAX_TOKENS:
            yield pack
            pack = []
        pack.append(ids)
    yield pack


class NumpyLayers:
    """The exact `Layers`, which run on any machine."""

    def __init__(self, encoder: Encoder) -> None:
        @cache
        def weight(name: str) -> Matrix:
            stored = encoder.weight(name)
            if stored.ndim == 1:
                return stored
            return np.ascontiguousarray(stored.reshape(-1, STRIP, stored.shape[1]).swapaxes(1, 2))

        self._weight, self._layers, self._heads = weight, encoder.layers, encoder.heads
        self._blas = ThreadpoolController().select(user_api="blas")

    def __call__(self, x: Matrix, lengths: list[int]) -> Matrix:
        # BLAS's threads spin while they wait: beside a busy model, that costs 15 times the work.
        with self._blas.limit(limits=1):
            x = self._norm(x, "embeddings")
            for layer in range(self._layers):
                x = self._layer(x, f"encoder.layer.{layer}", lengths)
        return x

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
        strips, bias = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        y = np.empty((len(x), len(bias)), np.float32)
        np.matmul(x, strips, out=y.reshape(len(x), -1, STRIP).swapaxes(0, 1))
        y += bias
        return y

    def _norm(self, x: Matrix, name: str) -> Matrix:
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(axis=1, keepdims=True) + 1e-12)
        x *= self._weight(f"{name}.LayerNorm.weight")
        x += self._weight(f"{name}.LayerNorm.bias")
        return x


def _gelu(x: Matrix) -> Matrix:
    """GELU in its tanh form, as NumPy has no erf. It works in place, on the largest array."""
    y = x * x
    y *= 0.0356774
    y += 0.7978846
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y
