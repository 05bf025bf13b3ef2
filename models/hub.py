"""Files from Hugging Face: cached ones without a request, the others after saying so."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from langgraph_reflexion.core.errors import ModelError, describe


def fetch(repository: str, files: Sequence[str], *, size: str, revision: str = "main") -> Path:
    """Return the cache folder that holds `files`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(repository, file, revision=revision) for file in files]
    if not all(isinstance(path, str) for path in paths):
        print(f"Downloading {repository} from Hugging Face ({size}, once).", file=sys.stderr)
        try:
            paths = [hf_hub_download(repository, file, revision=revision) for file in files]
        except Exception as error:
            raise ModelError(f"Cannot download {repository}. {describe(error)}") from error
    return Path(str(paths[0])).parents[files[0].count("/")]
