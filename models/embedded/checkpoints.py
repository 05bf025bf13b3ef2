"""Find an embedded model's file: convert a named checkpoint, or locate any GGUF model."""

import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.models.hub import cached_files, fetch, listed_files

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
TWO_SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
_ON_HUB = re.compile(r"(?P<repository>[^\W_][^/:]*/[^/:]+)(/(?P<file>.+\.gguf)|:(?P<kind>[\w.-]+))")
_SHARD = re.compile(r"(?P<model>.+)-\d{5}-of-(?P<count>(?!00000)\d{5})\.gguf")


@dataclass(frozen=True)
class Checkpoint:
    """A model's published weights, and how to convert them.

    `template` names our own chat template, where the published one cannot carry tool calls.
    """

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
        """Where the converted model is cached. A new name would make every user convert again."""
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
            from langgraph_reflexion.models.embedded.int8_network import write_model

            write_model(folder, target)
        else:
            from langgraph_reflexion.models.embedded.conversion import convert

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


def locate(source: str) -> Path:
    """Return a GGUF model from disk or the hub. Of a split one, llama.cpp wants the first shard."""
    path = Path(source).expanduser()
    if not path.is_file():
        path = _downloaded(source)
    shards = [path.with_name(name) for name in _shards(path.name)]
    for shard in shards:
        if not shard.is_file():
            raise InputError(f"{source} is part of a split model, which lacks {shard.name}.")
        with shard.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{shard} is not a GGUF file.")
    return shards[0].absolute()


def _downloaded(source: str) -> Path:
    named = _ON_HUB.fullmatch(source)
    if not named or (named["file"] and Path(source.split("/")[0]).is_dir()):
        choices = f"{', '.join(CHECKPOINTS)}, FILE.gguf, HUB/REPO/FILE.gguf or HUB/REPO:Q4_K_M"
        raise InputError(f"No model file {source!r}. Give {choices}.")
    files = _shards(named["file"] or _file_of(named["repository"], named["kind"]))
    size = f"{len(files)} shards" if files[1:] else files[0]
    return fetch(named["repository"], files, size=size) / files[0]


def _shards(file: str) -> list[str]:
    """The names of all shards of the model that `file` belongs to."""
    if not (shard := _SHARD.fullmatch(file)):
        return [file]
    numbers = range(1, int(shard["count"]) + 1)
    return [f"{shard['model']}-{number:05}-of-{shard['count']}.gguf" for number in numbers]


def _is_model(file: str) -> bool:
    """True for a GGUF file, unless it is an mmproj, which holds only a model's image encoder."""
    return file.endswith(".gguf") and "mmproj" not in file


def _file_of(repository: str, quantization: str) -> str:
    """Find the one model of this quantization, in the cache first so that it works offline."""
    # As a whole word, since Q4_K is neither Q4_K_M nor IQ4_K.
    word = re.compile(rf"(?<![^\W_]){re.escape(quantization)}(?!\w)", re.IGNORECASE)
    for files in (cached_files, listed_files):
        models = {_shards(file)[0] for file in files(repository) if _is_model(file)}
        if len(fitting := set(filter(word.search, models))) == 1:
            return fitting.pop()
    if not models:
        raise InputError(f"{repository} has no GGUF model.")
    raise InputError(
        f"{repository} has {'more than one' if fitting else 'no'} {quantization} model. Give "
        f"{repository}/FILE with one of: {clip(', '.join(sorted(fitting or models)), 600)}."
    )
