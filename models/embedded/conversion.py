"""Write a checkpoint from Hugging Face as a quantized GGUF file, without torch."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which the checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tqdm import tqdm

# llama.cpp's name for each architecture's pre-tokenizer.
PRE_TOKENIZERS = {"llama": "smollm", "granite": "refact", "smollm3": "smaug-bpe"}
ROWS_AT_ONCE = 32  # keeps quantization in the processor's cache, and its memory small

Floats = NDArray[np.float32]


def convert(checkpoint: Path, target: Path, quantization: str) -> None:
    """Convert the folder that holds a model's config, tokenizer and weights into `target`."""
    config = _read(checkpoint / "config.json")
    with _writing(target, config["model_type"]) as writer:
        _add_shape(writer, config)
        _add_tokenizer(writer, checkpoint, config, PRE_TOKENIZERS[config["model_type"]])
        _add_weights(writer, checkpoint, config, quantization)


def write_vocabulary(checkpoint: Path, target: Path) -> None:
    """Write Granite's tokenizer alone, for OpenVINO, which calls its pre-tokenizer "smollm"."""
    with _writing(target, "llama") as writer:
        _add_tokenizer(writer, checkpoint, _read(checkpoint / "config.json"), "smollm")


@contextmanager
def _writing(target: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = {x["content"]: "CONTROL" if x["special"] else "USER_DEFINED" for x in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType[kinds.get(token, "NORMAL")] for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := _read(checkpoint / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def _add_weights(
    writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any], quantization: str
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    readers = weights_in(checkpoint)
    for source in tqdm(sorted(readers), desc="Converting", unit="tensor", mininterval=2):
        tensor = readers[source]()
        if "q_proj" in source:
            tensor = _interleave(tensor, config["num_attention_heads"])
        elif "k_proj" in source:
            tensor = _interleave(tensor, config["num_key_value_heads"])
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"The checkpoint has an unknown tensor: {source}")
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor.astype(np.float32))
            continue
        # Four bits cost the most quality in the embedding table, which is also the output layer,
        # and in keys and values that several heads share, which are small.
        shared = ("k_proj" in source or "v_proj" in source) and len(tensor) < config["hidden_size"]
        fine = shared or "embed_tokens" in source
        kind = gguf.GGMLQuantizationType["Q8_0" if fine else quantization]
        writer.add_tensor(name, quantize(tensor, kind), raw_dtype=kind)


def weights_in(checkpoint: Path) -> dict[str, Callable[[], NDArray[Any]]]:
    """Map each tensor's name to a function that reads it."""
    readers: dict[str, Callable[[], NDArray[Any]]] = {}
    for file in checkpoint.glob("*.safetensors"):
        with safe_open(file, framework="numpy") as weights:
            readers |= {name: partial(_tensor, file, name) for name in list(weights.keys())}
    return readers


def _tensor(file: Path, name: str) -> Any:
    # Opened anew each time, since all that is read from an open file stays in memory.
    with safe_open(file, framework="numpy") as weights:
        return weights.get_tensor(name)


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Put each head's rotary pairs side by side for llama.cpp. The hub keeps them in two halves."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def quantize(matrix: NDArray[Any], kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    """Round a weight matrix to one of llama.cpp's block formats."""
    parts = np.split(matrix, range(ROWS_AT_ONCE, len(matrix), ROWS_AT_ONCE))
    floats = (rows.astype(np.float32) for rows in parts)
    if kind == gguf.GGMLQuantizationType.Q4_K:  # which the gguf package can only read
        return np.concatenate([_q4_k(rows) for rows in floats])
    return np.concatenate([gguf.quants.quantize(rows, kind) for rows in floats])


def _q4_k(rows: Floats) -> NDArray[np.uint8]:
    """Encode rows as Q4_K, where a weight is `step * code - offset`, with a 4-bit code.

    A group of 32 weights shares a step and an offset. A block of 8 groups stores those as 6-bit
    multiples of two 16-bit units.
    """
    weights = np.ascontiguousarray(rows.reshape(-1, 32).T)  # a column for each group
    step, offset = _fit(weights)
    (step_unit, steps), (offset_unit, offsets) = _six_bits(step), _six_bits(offset)
    step = (step_unit.astype(np.float32) * steps).ravel()
    offset = (offset_unit.astype(np.float32) * offsets).ravel()
    codes = _codes(weights, step, offset).astype(np.uint8).T.reshape(-1, 4, 2, 32)
    fields = [
        step_unit.view(np.uint8),
        offset_unit.view(np.uint8),
        steps[:, :4] | steps[:, 4:] >> 4 << 6,
        offsets[:, :4] | offsets[:, 4:] >> 4 << 6,
        steps[:, 4:] & 15 | offsets[:, 4:] << 4,
        (codes[:, :, 0] | codes[:, :, 1] << 4).reshape(-1, 128),
    ]
    return np.concatenate(fields, axis=1, dtype=np.uint8).reshape(len(rows), -1)


def _fit(weights: Floats) -> tuple[Floats, Floats]:
    """Fit each group's step and offset: first from its range, then twice by least squares."""
    mean, offset = weights.mean(axis=0), np.maximum(-weights.min(axis=0), 0)
    step = (weights.max(axis=0) + offset) / 15
    for _ in range(2):
        codes = _codes(weights, step, offset)
        codes -= (middle := codes.mean(axis=0))
        slope = _ratio(np.einsum("ij,ij->j", codes, weights), np.einsum("ij,ij->j", codes, codes))
        usable = (slope > 0) & (slope * middle >= mean)  # the format has no negative offset
        step = np.where(usable, slope, step)
        offset = np.where(usable, slope * middle - mean, offset)
    return step, offset


def _codes(weights: Floats, step: Floats, offset: Floats) -> Floats:
    codes: Floats = np.rint(_ratio(weights + offset, step)).clip(0, 15)
    return codes


def _six_bits(values: Floats) -> tuple[NDArray[np.float16], NDArray[np.uint8]]:
    """Return each block's 16-bit unit, and its eight values as multiples of that."""
    blocks = values.reshape(-1, 8)
    unit = (blocks.max(axis=1, keepdims=True) / 63).astype(np.float16)
    return unit, np.rint(_ratio(blocks, unit)).clip(0, 63).astype(np.uint8)


def _ratio(above: Floats, below: NDArray[Any]) -> Floats:
    return (above / np.where(below == 0, 1, below)).astype(np.float32, copy=False)
