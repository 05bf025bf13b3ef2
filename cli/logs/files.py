"""The conversations in some logs and folders of logs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile

from langgraph_reflexion.cli.logs.records import Records
from langgraph_reflexion.cli.logs.turns import Turn, turns_at
from langgraph_reflexion.core.errors import InputError

__all__ = ["Logs", "Turn"]

_IN_MEMORY = 2**20  # the records of a smaller log never reach the disk


@dataclass
class Logs:
    """Reads conversations one at a time. Its lists are complete once `chats` has ended.

    Attributes:
        skipped: The places of the records that have no request with a reply.
        file: The one that is being read.
        odd: For each unreadable record, and each file in a folder that is no log, the cause.
    """

    paths: Sequence[Path]
    encoding: str | None = None
    rating_field: str | None = None
    file: Path = field(default_factory=Path)
    skipped: list[str] = field(default_factory=list)
    odd: list[str] = field(default_factory=list)

    def chats(self) -> Iterator[list[Turn]]:
        """Each conversation's turns. They share one `conversation`."""
        found = False
        for path in self.paths:
            for chat in self._in_folder(path) if path.is_dir() else self._in_file(path):
                found = True
                yield chat
        if self.paths and not found:
            raise InputError(
                f"{self.paths[0]} has no request with a reply. Each record needs "
                '"messages", or "inputs" and "outputs".'
            )

    def _in_folder(self, folder: Path) -> Iterator[list[Turn]]:
        found, before = False, len(self.odd)
        for path in self._files_in(folder):
            try:
                for chat in self._in_file(path):
                    found = True
                    yield chat
            except InputError as error:
                self.odd.append(str(error))
        if not found:
            first = "".join(f" Left out {cause}" for cause in self.odd[before : before + 1])
            raise InputError(f"The folder {folder} has no log with a request and a reply.{first}")

    def _files_in(self, folder: Path) -> Iterator[Path]:
        """A folder's files by name, then its folders'. Hidden ones, such as `.git`, are not."""

        def unreadable(error: OSError) -> None:
            self.odd.append(f"{error.filename}: {error.strerror}.")

        for parent, folders, names in os.walk(folder, onerror=unreadable):
            folders[:] = sorted(x for x in folders if not x.startswith("."))
            for path in (Path(parent, x) for x in sorted(names) if not x.startswith(".")):
                if path.is_file():
                    yield path
                else:  # a pipe would wait for ever
                    self.odd.append(f"{path}: It is no regular file.")

    def _in_file(self, path: Path) -> Iterator[list[Turn]]:
        """An unreadable record is left out, unless no other has a turn."""
        found, skipped, self.file = False, list[str](), path
        with SpooledTemporaryFile(_IN_MEMORY) as spill:
            records = Records(path, self.encoding, spill)
            for where in records:
                try:
                    turns = turns_at(where, records, self.rating_field)
                except InputError as error:
                    records.odd.append(f"{where}: {error}")
                    continue
                if turns:
                    found = True
                    yield turns
                elif turns is not None:
                    skipped.append(where)
        if records.odd and not found:
            raise InputError(records.odd[0])
        self.odd += records.odd
        self.skipped += skipped if found or skipped else [str(path)]
