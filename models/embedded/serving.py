"""Start an engine for an embedded model, and connect to it by OpenAI's protocol on loopback.

llama.cpp serves a GGUF file in this process. OpenVINO serves Granite in 8 bits in a child process.
"""

import atexit
import json
import os
import secrets
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

from langgraph_reflexion.core.errors import InputError, ModelError, describe, require_extra
from langgraph_reflexion.models.embedded import CONTEXT_TOKENS, EMBEDDED, chat_template
from langgraph_reflexion.models.embedded.checkpoints import CHECKPOINTS, DEFAULT, locate

# A long prompt on two cores takes minutes, and requests wait for each other.
DEFAULTS = {"temperature": 0.3, "max_tokens": 768, "timeout": 600, "max_retries": 0}
# No proxy can reach our loopback port, and a kept connection would outlive its event loop.
_DIRECT: dict[str, Any] = {"trust_env": False, "headers": {"Connection": "close"}}

_KEY = secrets.token_hex(16)
_servers: dict[Path, Any] = {}
_starting = threading.Lock()
# llama.cpp's threads must stop before the interpreter does.
atexit.register(_servers.clear)


def local_model(source: str, **options: Any) -> ChatOpenAI:
    """Serve `source` (a model's name, a GGUF file, or a file on the hub) and connect to it."""
    named = CHECKPOINTS.get(source or DEFAULT)
    int8 = named is not None and named.on_openvino
    package, extra = ("openvino_genai", "int8") if int8 else ("xllamacpp", "local")
    require_extra(extra, "The embedded model", package)
    threads, slots = _count("REFLEXION_THREADS"), _count("REFLEXION_PARALLEL") or 1
    path = named.converted() if named else locate(source)
    with _starting:
        if path not in _servers:
            _servers[path] = (_OpenVinoServer if int8 else _llama_server)(path, threads, slots)
    connection: dict[str, Any] = {
        "model": path.stem,
        "base_url": f"{_servers[path].listening_address}/v1",
        "api_key": _KEY,
        "openai_proxy": None,
        "http_client": DefaultHttpxClient(**_DIRECT),
        "http_async_client": DefaultAsyncHttpxClient(**_DIRECT),
        "use_responses_api": False,
        "stream_usage": True,
        **({"disable_streaming": True} if int8 else {}),
        "metadata": {EMBEDDED: True},
    }
    return ChatOpenAI(**{**connection, **DEFAULTS, **options})


def _count(variable: str) -> int | None:
    text = os.environ.get(variable)
    if text and (not text.isdecimal() or int(text) < 1):
        raise InputError(f"{variable} is {text!r}. Use a whole number from 1.")
    return int(text) if text else None


def _llama_server(path: Path, threads: int | None, slots: int) -> Any:
    # By default llama.cpp's threads spin while they wait, and crawl beside any busy process.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_parallel = slots
    params.n_ctx = CONTEXT_TOKENS * slots
    params.api_keys = [_KEY]
    params.offline = True
    params.ui = False
    params.verbosity = 0
    params.cache_ram_mib = 1024  # the default lets the prompt cache grow to 8 GB
    # On a CPU, flash attention generates about a third slower.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    for known in CHECKPOINTS.values():
        if known.file.name == path.name and known.template:
            params.chat_template = chat_template(known.template)
    if threads:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        raise ModelError(f"llama.cpp cannot load {path}. {describe(error)}") from error


class _OpenVinoServer:
    """`int8_server` in a child process, since OpenVINO holds the GIL while it works.

    The child exits when its input closes, so it cannot outlive this program.
    """

    def __init__(self, folder: Path, threads: int | None, slots: int) -> None:
        child = subprocess.Popen(
            # -P keeps files in the user's folder from shadowing the modules that it imports.
            [sys.executable, "-P", "-m", "langgraph_reflexion.models.embedded.int8_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # an interrupted notebook keeps its model
        )
        assert child.stdin and child.stdout
        weakref.finalize(self, child.communicate)
        arguments = {"folder": str(folder), "threads": threads, "slots": slots, "key": _KEY}
        print(json.dumps(arguments), file=child.stdin, flush=True)
        if not (port := child.stdout.readline().strip()).isdecimal():
            raise ModelError(f"OpenVINO cannot load {folder}. Delete it to convert it again.")
        self.listening_address = f"http://127.0.0.1:{port}"
