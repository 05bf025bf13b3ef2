"""The embedded model: a GGUF file that llama.cpp serves inside this process."""

import atexit
import os
import secrets
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock
from langchain_openai import ChatOpenAI
from platformdirs import user_cache_path

from langgraph_reflexion.core.errors import InputError, ModelError, describe
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.models.hub import fetch
from langgraph_reflexion.models.tuning import EMBEDDED

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
CONTEXT_TOKENS = 8192
# A long prompt on two cores takes minutes, and requests wait for each other.
DEFAULTS = {"temperature": 0.3, "max_tokens": 768, "timeout": 600, "max_retries": 0}

_KEY = secrets.token_hex(16)
_servers: dict[Path, Any] = {}
_starting = threading.Lock()
# llama.cpp's threads must stop before the interpreter does.
atexit.register(_servers.clear)


def local_model(source: str = "", **options: Any) -> ChatOpenAI:
    """Serve `source` (a GGUF file, a file on the hub, or the default model) and connect to it."""
    if not find_spec("xllamacpp"):
        raise InputError('The embedded model needs the "local" extra: pip install ".[local]"')
    path = _locate(source) if source else converted(REPOSITORY, REVISION, "3.4 GB")
    with _starting:
        if path not in _servers:
            _servers[path] = _serve(path)
    connection: dict[str, Any] = {
        "model": path.stem,
        "base_url": f"{_servers[path].listening_address}/v1",
        "api_key": _KEY,
        "use_responses_api": False,
        "stream_usage": True,
        "metadata": {EMBEDDED: True},
    }
    return ChatOpenAI(**{**connection, **DEFAULTS, **options})


def converted(repository: str, revision: str, size: str) -> Path:
    """Return a SmolLM2 checkpoint's GGUF file in the user's cache, converting it on first use."""
    folder = Path(os.environ.get("REFLEXION_CACHE") or user_cache_path("langgraph-reflexion"))
    target = folder / f"{repository.split('/')[1]}-Q4_0.gguf"
    if target.exists():
        return target
    from langgraph_reflexion.models.conversion import FILES, convert

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            checkpoint = fetch(repository, FILES, size=size, revision=revision)
            print(f"Converting {repository} into {target} (once).", file=sys.stderr)
            with replacing(target) as partial:
                convert(checkpoint, partial)
    return target


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    parts = source.split("/", 2)
    if not path.is_file():
        on_hub = len(parts) == 3 and parts[0][:1].isalnum() and not Path(parts[0]).is_dir()
        if not on_hub or path.suffix != ".gguf":
            raise InputError(f"No model file {source!r}. Give FILE.gguf or HUB/REPO/FILE.gguf.")
        path = fetch("/".join(parts[:2]), [parts[2]], size=parts[2]) / parts[2]
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{source} is not a GGUF file.")
    return path.absolute()


def _serve(path: Path) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx = CONTEXT_TOKENS
    params.api_keys = [_KEY]
    params.offline = True
    params.ui = False
    params.verbosity = 0
    params.cache_ram_mib = 512  # the default lets the prompt cache grow to 8 GB
    # On a CPU, flash attention generates about a third slower.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if threads := os.environ.get("REFLEXION_THREADS"):
        if not threads.isdecimal() or int(threads) < 1:
            raise InputError(f"REFLEXION_THREADS is {threads!r}. Use a whole number from 1.")
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        raise ModelError(f"llama.cpp cannot load {path}. {describe(error)}") from error
