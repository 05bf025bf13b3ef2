"""The examples in the docs, the docstrings and the notebooks all run."""

import doctest
import importlib
import logging
import re

import nbformat
import pytest
from nbclient import NotebookClient

from langgraph_reflexion.core.text import fenced_blocks
from tests.support.servers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for folder in ("experiments", "graphs", "nodes", "memory", "models", "core")
    for path in sorted(ROOT.glob(f"{folder}/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def headings(page):
    found = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in found}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(
    page, openai, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.NOTSET, "langgraph_reflexion")  # undoes the level that a page sets
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for language, code in fenced_blocks(text):
        if language == "python" and page.name != "frameworks.md":  # tests/memory runs that one
            if "deepagents" in code:
                pytest.importorskip("deepagents")
            exec(compile(code, page.name, "exec"), names)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    anchors = re.findall(r"\]\(([\w./-]*\.md|)#([^)]+)\)", text)
    assert [x for x in anchors if x[1] not in headings(page.parent / (x[0] or page.name))] == []


@pytest.mark.parametrize("module", SOURCES)
def test_docstring_examples(module):
    outcome = doctest.testmod(importlib.import_module(f"langgraph_reflexion.{module}"))
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
@pytest.mark.slow
def test_notebooks_run_and_are_committed_with_output(path, openai, tmp_path, monkeypatch):
    monkeypatch.setenv("REFLEXION_MODEL", "openai:m")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert openai.requests


def test_ci_runs_the_readmes_test_command():
    command = (ROOT / ".ci/run").read_text().splitlines()[-1].removesuffix(" --slow")
    assert command in (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
