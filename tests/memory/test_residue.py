"""Chroma writes uninitialised memory into its index files, and that may hold any text."""

import os
import platform
import subprocess
import sys

import pytest

from langgraph_reflexion.memory import LessonStore
from tests.support.formats import SAMPLES, assert_as_released, unpacked

pytestmark = pytest.mark.slow

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It marks the memory.")

OPENING = """
import sys
from langchain_core.embeddings import DeterministicFakeEmbedding
from langgraph_reflexion.memory import LessonStore
folder, fake = sys.argv[1], DeterministicFakeEmbedding(size=8)
"""


def files_with_raw_memory(folder, script):
    """Run it where all memory that nobody has written reads as Z."""
    marked = {
        "MALLOC_PERTURB_": str(0xFF ^ ord("Z")),
        "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    }
    command = [sys.executable, "-c", OPENING + script, folder]
    subprocess.run(command, env=os.environ | marked, check=True, timeout=120)
    return {file.name for file in folder.rglob("*.*") if b"Z" * 16 in file.read_bytes()}


@needs_glibc
def test_chroma_still_needs_the_remedy(tmp_path):
    script = """
import chromadb
client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
client.create_collection("bare", embedding_function=None).add(["one"], [[1.0, 2.0]])
"""
    assert files_with_raw_memory(tmp_path, script) == {"data_level0.bin", "length.bin"}


@needs_glibc
@pytest.mark.parametrize("lessons", [1, 120])
def test_none_reaches_a_folder_that_is_written_and_reopened(tmp_path, lessons):
    script = f"""
for _ in range(2):
    store = LessonStore(folder, embeddings=fake)
    for number in range({lessons}):
        store.scoped(f"team-{{number}}").add("Be brief.", task="Write.")
    assert store.scoped("team-0").recall("Write.")
    store.close()
"""
    assert files_with_raw_memory(tmp_path, script) == set()


@needs_glibc
def test_none_is_left_by_an_upgrade(tmp_path):
    folder = unpacked(SAMPLES[0] / "namespaces.tar.xz", tmp_path)
    script = "store = LessonStore(folder); store.lessons(); store.close()"
    assert files_with_raw_memory(folder, script) == set()
    with LessonStore(folder) as store:
        assert_as_released(store, SAMPLES[0] / "namespaces.json")
