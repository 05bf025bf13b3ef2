"""The embedded models that have a name, and their converted files in the user's cache."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.models.hub import fetch

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
TWO_SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """`template` names our own chat template, where the published one cannot carry tool calls."""

    repository: str
    revision: str
    size: str
    weights: tuple[str, ...] = ("model.safetensors",)
    quantization: str = "Q4_0"
    template: str | None = None

    @property
    def on_openvino(self) -> bool:
        return self.quantization == "int8"

    @property
    def file(self) -> Path:
        folder = Path(os.environ.get("REFLEXION_CACHE") or user_cache_path("langgraph-reflexion"))
        kind = "openvino" if self.on_openvino else "gguf"
        return folder / f"{self.repository.split('/')[1]}-{self.quantization}.{kind}"

    def converted(self) -> Path:
        """The GGUF file or OpenVINO's folder, downloaded and converted on first use."""
        target = self.file
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                files = (*SETTINGS, *self.weights)
                folder = fetch(self.repository, files, size=self.size, revision=self.revision)
                print(f"Converting {self.repository} into {target} (once).", file=sys.stderr)
                with replacing(target) as partial:
                    self._convert(folder, partial)
        return target

    def _convert(self, folder: Path, target: Path) -> None:
        if self.on_openvino:
            from langgraph_reflexion.models.int8.network import write_model

            write_model(folder, target)
        else:
            from langgraph_reflexion.models.conversion import convert

            convert(folder, target, self.quantization)


CHECKPOINTS = {
    "smollm3": Checkpoint(
        "HuggingFaceTB/SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        "6.2 GB",
        TWO_SHARDS,
        "Q4_K",
        "smollm3.jinja",
    ),
    "granite": Checkpoint(
        "ibm-granite/granite-3.3-2b-instruct",
        "707f574c62054322f6b5b04b6d075f0a8f05e0f0",
        "5.1 GB",
        TWO_SHARDS,
        "Q4_K",
        "granite.jinja",
    ),
    "smollm2": Checkpoint(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674", "3.4 GB"
    ),
}
CHECKPOINTS["granite-int8"] = replace(CHECKPOINTS["granite"], quantization="int8")
DEFAULT = "granite"
