import json
from types import SimpleNamespace

import pytest

from langgraph_reflexion.cli.main import main


@pytest.fixture
def reflexion(tmp_path, monkeypatch, capsys, openai):
    """Runs the command in an empty folder, on the loopback model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REFLEXION_MODEL", "openai:m")

    def call(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        rows = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, rows=rows)

    return call
