"""Download files from Hugging Face into its cache. A cached file needs no request.

The hub's own client restarts an interrupted download from nothing, and its backoff does not cover a
broken body. The files here are gigabytes long, so this module resumes and retries by itself.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from time import sleep, time
from typing import Any, TypeVar

from filelock import FileLock

from langgraph_reflexion.core.errors import ModelError, describe, status_of

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

T = TypeVar("T")

TRIES = 6
FIRST_WAIT, LONGEST_WAIT = 0.5, 300  # seconds. The hub counts requests over five minutes.
_BAR_STYLE: dict[str, Any] = {"unit": "B", "unit_scale": True, "mininterval": 1}


def fetch(repository: str, files: Sequence[str], *, size: str, revision: str = "main") -> Path:
    """Return the cache folder that holds `files`, and download them first if any is missing."""
    from huggingface_hub import try_to_load_from_cache

    cached = [try_to_load_from_cache(repository, file, revision=revision) for file in files]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parents[files[0].count("/")]
    print(f"Downloading {repository} from Hugging Face ({size}, once).", file=sys.stderr)
    try:
        for file in files:  # all from one commit, even if the branch moves meanwhile
            revision = _download(repository, file, revision)
    except Exception as error:
        raise ModelError(f"Cannot download {repository}. {describe(error)}") from error
    return folder_of(repository) / "snapshots" / revision


def listed_files(repository: str) -> list[str]:
    """Ask the hub for the names of a repository's files."""
    from huggingface_hub import HfApi

    try:
        return _with_retries(lambda: HfApi().list_repo_files(repository))
    except Exception as error:
        raise ModelError(f"Cannot list the files of {repository}. {describe(error)}") from error


def cached_files(repository: str) -> list[str]:
    """The names of the main branch's files that are in the cache."""
    folder = folder_of(repository)
    if not (branch := folder / "refs" / "main").is_file():
        return []
    snapshot = folder / "snapshots" / branch.read_text()
    return [x.relative_to(snapshot).as_posix() for x in snapshot.rglob("*") if x.is_file()]


def folder_of(repository: str) -> Path:
    """Where Hugging Face's cache keeps all that was downloaded from a repository."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def _download(repository: str, file: str, revision: str) -> str:
    """Download one file, and return the commit that it came from."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, file, revision=revision)
    found = _with_retries(lambda: get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT))
    if not found.commit_hash or not found.etag or found.size is None:
        raise OSError(f"The answer for {file} lacks the hub's headers. Is a proxy in the way?")
    commit, digest, folder = found.commit_hash, found.etag, folder_of(repository)
    target = folder / "snapshots" / commit / file
    partial = folder / "blobs" / f"{digest}.incomplete"
    for parent in (target.parent, partial.parent, folder / "refs"):
        parent.mkdir(parents=True, exist_ok=True)
    with FileLock(partial.with_suffix(".lock")):
        if not target.exists():
            _resume(partial, hf_hub_url(repository, file, revision=commit), file, found.size)
            _verify(partial, digest, file)
            partial.replace(target)
    if revision != commit:
        (folder / "refs" / revision).write_text(commit)
    return commit


def _resume(partial: Path, url: str, file: str, size: int) -> None:
    """Append the missing bytes to a partial file, and reconnect if the connection breaks."""
    from huggingface_hub import constants, get_session, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
    from tqdm import tqdm

    quiet = size < 10_000_000 or bool(constants.HF_HUB_DISABLE_PROGRESS_BARS)
    timeout = max(60, constants.HF_HUB_DOWNLOAD_TIMEOUT)
    with (
        partial.open("ab") as out,
        tqdm(desc=file, total=size, initial=out.tell(), disable=quiet, **_BAR_STYLE) as bar,
    ):

        def append() -> None:
            wanted = {"Range": f"bytes={out.tell()}-", "Accept-Encoding": "identity"}
            headers = build_hf_headers() | wanted
            with get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
                hf_raise_for_status(response)
                if response.status_code != 206:  # a mirror that sends the whole file anyway
                    out.seek(out.truncate(0))
                    bar.reset()
                for chunk in response.iter_bytes():
                    bar.update(out.write(chunk))
            if out.tell() < size:
                raise EOFError(f"{file} ended after {out.tell():,} of {size:,} bytes.")

        if out.tell() < size:
            _with_retries(append, progress=out.tell)


def _verify(partial: Path, digest: str, file: str) -> None:
    """Delete and refuse a damaged file. Only a large file has a SHA-256 as its digest."""
    with partial.open("rb") as content:
        whole = len(digest) != 64 or hashlib.file_digest(content, "sha256").hexdigest() == digest
    if not whole:
        partial.unlink()
        raise OSError(f"{file} arrived damaged, and was deleted. Try again.")


def _with_retries(request: Callable[[], T], progress: Callable[[], int] | None = None) -> T:
    """Retry transient errors, until `TRIES` in a row have failed with no new `progress`."""
    failures, furthest = 0, progress() if progress else 0
    while True:
        try:
            return request()
        except Exception as error:
            if not _is_transient(error, downloading=progress is not None):
                raise
            if progress and progress() > furthest:
                failures, furthest = 0, progress()
            if (failures := failures + 1) == TRIES:
                raise ModelError(f"{TRIES} tries failed. The last: {describe(error)}") from error
            headers = getattr(getattr(error, "response", None), "headers", {})
            wait = max(_requested_wait(headers), FIRST_WAIT * 2 ** (failures - 1))
            if wait > LONGEST_WAIT:
                asked = f"The hub asks to wait {wait:,.0f} seconds."
                raise ModelError(f"{asked} {describe(error)}") from error
            cause = f"answered {status}" if (status := status_of(error)) else "was cut off"
            print(f"Hugging Face {cause}. Trying again in {wait:.3g} s.", file=sys.stderr)
            sleep(wait)


def _is_transient(error: Exception, *, downloading: bool) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    # By name, since the hub's client uses httpx or httpx2, depending on its version.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"ConnectError", "ConnectTimeout"}:
        return downloading  # with no network at all, fail at once
    return bool(kinds & {"TimeoutException", "NetworkError", "RemoteProtocolError", "EOFError"})


def _requested_wait(headers: Mapping[str, str]) -> float:
    """The seconds that the hub's `Retry-After` or `RateLimit` header asks for, or else 0."""
    after = headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", after):
        return float(after)
    if date := parsedate_tz(after):
        return mktime_tz(date) - time()
    spent = re.search(r"\br=0;\s*t=(\d+)", headers.get("RateLimit", ""))
    return float(spent[1]) if spent else 0
