"""Write a Granite checkpoint as an OpenVINO model with 8-bit weights, without torch."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # otherwise it reports each import

import openvino as ov
import openvino.opset13 as op

from langgraph_reflexion.models.embedded import CONTEXT_TOKENS, VOCABULARY
from langgraph_reflexion.models.embedded.conversion import weights_in, write_vocabulary

Node = Any


def write_model(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    readers = weights_in(checkpoint)
    network = _Network(config, lambda name: readers[f"model.{name}.weight"]().astype(np.float32))
    ov.save_model(network.model(), target / "openvino_model.xml", compress_to_fp16=False)
    write_vocabulary(checkpoint, target / VOCABULARY)


class _Network:
    """Builds Granite's graph.

    OpenVINO's pipeline finds the inputs by their names, and the cache by the nodes of `_kv_cache`.
    """

    def __init__(self, config: dict[str, Any], weight: Callable[[str], NDArray[Any]]) -> None:
        self.config, self.weight = config, weight
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.width = config["hidden_size"] // self.heads
        self.ids, self.mask, self.positions = (
            _named(op.parameter([-1, -1], np.int64), name)
            for name in ("input_ids", "attention_mask", "position_ids")
        )
        self.beams = _named(op.parameter([-1], np.int32), "beam_idx")
        self.stores: list[Node] = []
        rates = config["rope_theta"] ** -(np.arange(0, self.width, 2) / self.width)
        # From tables, since OpenVINO may compute in 16 bits, which blurs positions past 256.
        angles = np.outer(np.arange(CONTEXT_TOKENS), np.tile(rates, 2))
        self.cos, self.sin = (
            op.unsqueeze(op.gather(_floats(wave(angles)), self.positions, 0), _ints(1))
            for wave in (np.cos, np.sin)
        )

    def model(self) -> Any:
        table = self.weight("embed_tokens")
        codes, steps = _rounded(table * self.config["embedding_multiplier"])
        x = op.convert(op.gather(codes, self.ids, 0), "f32") * op.gather(steps, self.ids, 0)
        for number in range(self.config["num_hidden_layers"]):
            layer = f"layers.{number}"
            x += self._attention(self._normed(x, f"{layer}.input_layernorm"), f"{layer}.self_attn")
            x += self._mlp(self._normed(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
        # The last product keeps its input exact, since a small error there changes the token.
        logits = _product(self._normed(x, "norm"), table / self.config["logits_scaling"])
        inputs = [self.ids, self.mask, self.positions, self.beams]
        return ov.Model([_named(op.result(logits), "logits")], self.stores, inputs)

    def _attention(self, x: Node, name: str) -> Node:
        query, key, value, out = (self.weight(f"{name}.{part}_proj") for part in "qkvo")
        query *= self.config["attention_multiplier"] * self.width**0.5
        both = _linear(x, np.concatenate([query, key, value]))
        q, k, v = (
            op.transpose(op.reshape(part, _ints(0, 0, heads, self.width), True), _ints(0, 2, 1, 3))
            for part, heads in zip(
                op.variadic_split(both, -1, _ints(len(query), len(key), len(value))).outputs(),
                (self.heads, self.kv_heads, self.kv_heads),
                strict=True,
            )
        )
        seen = op.scaled_dot_product_attention(
            self._rotated(q),
            self._kv_cache(self._rotated(k), f"{name}.key"),
            self._kv_cache(v, f"{name}.value"),
            op.convert(op.unsqueeze(self.mask, _ints(1, 2)), "f32"),  # replaced by paging
        )
        joined = op.reshape(op.transpose(seen, _ints(0, 2, 1, 3)), _ints(0, 0, len(query)), True)
        return _linear(joined, out * self.config["residual_multiplier"])

    def _mlp(self, x: Node, name: str) -> Node:
        gate, up, down = (self.weight(f"{name}.{part}_proj") for part in ("gate", "up", "down"))
        codes, scale = _quantized(x)
        inner = op.swish(_product(codes, gate) * scale) * _product(codes, up)
        return _linear(inner, down * self.config["residual_multiplier"]) * scale

    def _normed(self, x: Node, name: str) -> Node:
        square = op.reduce_mean(op.power(x, _floats(2)), _ints(-1), True)
        size = op.sqrt(square + _floats(self.config["rms_norm_eps"]))
        return _floats(self.weight(name)[None, None]) * (x * op.power(size, _floats(-1)))

    def _rotated(self, x: Node) -> Node:
        first, second = op.split(x, -1, 2).outputs()
        return x * self.cos + op.concat([op.multiply(second, _floats(-1)), first], -1) * self.sin

    def _kv_cache(self, new: Node, name: str) -> Node:
        """Append keys or values to the cache, and return all of it for each query head."""
        about = ov.op.util.VariableInfo()
        about.variable_id, about.data_type = name, ov.Type.f32
        about.data_shape = ov.PartialShape([-1, self.kv_heads, -1, self.width])
        variable = ov.op.util.Variable(about)
        batch = op.gather(op.shape_of(self.ids), _ints(0), 0)
        empty = op.broadcast(_floats(0), op.concat([batch, _ints(self.kv_heads, 0, self.width)], 0))
        whole = op.concat([op.gather(op.read_value(empty, variable), self.beams, 0), new], 2)
        self.stores.append(op.assign(whole, variable))
        copies = _ints(1, 1, self.heads // self.kv_heads, 1, 1)
        each = op.broadcast(op.unsqueeze(whole, _ints(2)), copies, broadcast_spec="BIDIRECTIONAL")
        return op.reshape(each, _ints(0, self.heads, -1, self.width), True)


def _linear(x: Node, matrix: NDArray[Any]) -> Node:
    codes, scale = _quantized(x)
    return _product(codes, matrix) * scale


def _quantized(x: Node) -> tuple[Node, Node]:
    """Round each token to 8 bits on its own scale, so that products run on integers."""
    scale = op.reduce_max(op.abs(x), _ints(-1), True) + _floats(1e-12)
    low, high = _floats(-128 / 127), _floats(1)
    return op.fake_quantize(x / scale, low, high, low, high, 256), scale


def _product(x: Node, matrix: NDArray[Any]) -> Node:
    codes, steps = _rounded(matrix)
    return op.matmul(x, op.convert(codes, "f32") * steps, False, True)


def _rounded(matrix: NDArray[Any]) -> tuple[Node, Node]:
    steps = np.abs(matrix).max(axis=1, keepdims=True).clip(1e-12) / 127
    return op.constant(np.rint(matrix / steps).astype(np.int8)), _floats(steps)


def _named(node: Node, name: str) -> Node:
    node.friendly_name = name
    node.output(0).set_names({name})
    return node


def _floats(values: Any) -> Node:
    return op.constant(np.asarray(values, np.float32))


def _ints(*values: int) -> Node:
    return op.constant(np.array(values, np.int64))
