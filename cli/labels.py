"""The labels for `--recipe classify`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.grading import references_in
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.core.documents import read_document, read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.graphs.recipes.classify import distinct_labels


def labels_of(options: Namespace, file: TaskFile) -> Any:
    """From `--labels`, or else from the whole file, so that `--limit` changes nothing."""
    if not options.labels:
        if len(found := distinct_labels(references_in(file))) < 2:
            raise InputError(
                "The tasks have fewer than two labels. Name their field with --reference-field, "
                "or list them with --labels."
            )
        return found
    path = Path(options.labels)
    if "," in options.labels and not os.path.isfile(path):  # noqa: PTH113 (a list may be too long for a path)
        lines = options.labels.split(",")
    elif path.suffix.lower() in (".json", ".yaml", ".yml"):
        return read_document(path, options.encoding)
    else:
        lines = read_text(path, options.encoding).splitlines()
    return [line.strip() for line in lines if line.strip()]
