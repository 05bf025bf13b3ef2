"""Without its extra, a feature says how to install it, and everything else still works."""

import subprocess
import sys

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.graphs.recipes import create_code, create_translate
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import PythonTests
from tests.support.loops import run

OPTIONAL_MODULES = [
    *("pytest", "nono_py", "pyseccomp", "spellchecker", "rfc3339_validator", "rfc3987_syntax"),
    *("xllamacpp", "gguf", "openvino_genai", "alfworld", "langchain", "fastapi", "mcp", "psycopg"),
]


def run_without(modules, program, **options):
    """Run a program in a new Python, in which importing the modules fails."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    command = [sys.executable, "-c", f"{hide}\n{program}"]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_the_packages_import_without_any_extra():
    packages = ("experiments", "graphs", "graphs.recipes", "nodes", "memory", "models", "cli.main")
    program = "\n".join(f"from langgraph_reflexion.{name} import *" for name in packages)
    child = run_without(OPTIONAL_MODULES, program)
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize("build", [PythonTests, lambda: create_code(ScriptedChatModel([]))])
def test_running_code_names_its_extra(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest", None)
    with pytest.raises(InputError, match=r'pip install "\.\[code\]"'):
        build()


@pytest.mark.parametrize("library", ["nono_py", *["pyseccomp"] * (sys.platform == "linux")])
def test_no_code_runs_when_the_sandboxs_library_is_missing(library, tmp_path):
    answer = f"open({str(tmp_path / 'ran')!r}, 'w')"
    program = (
        "from langgraph_reflexion.nodes import Attempt, PythonTests\n"
        f"PythonTests('assert True')(Attempt(answer={answer!r}))"
    )
    child = run_without([library], program, env={"PATH": str(tmp_path)})  # so without bwrap
    assert "InputError" in child.stderr
    assert 'pip install ".[code]"' in child.stderr
    assert list(tmp_path.iterdir()) == []


def test_translation_names_its_extra_before_the_model_is_asked(monkeypatch):
    monkeypatch.setitem(sys.modules, "spellchecker", None)
    model = ScriptedChatModel([])
    graph = create_translate(model)
    with pytest.raises(InputError, match=r'pip install "\.\[translate\]"'):
        run(graph)
    assert model.calls == []


def test_a_json_format_that_cannot_be_checked_names_its_extra():
    program = (
        "from langgraph_reflexion.nodes import Attempt, JsonSchema\n"
        "print(JsonSchema({'format': 'date'})(Attempt(answer='\"soon\"')).value)\n"
        "JsonSchema({'items': {'format': 'date-time'}})"
    )
    child = run_without(["rfc3339_validator"], program)
    assert child.stdout == "False\n"
    assert 'pip install ".[json-formats]"' in child.stderr
