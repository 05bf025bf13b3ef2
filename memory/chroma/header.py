"""The ledger's first row, which says how to read the others. Every release can read it."""

import json
from dataclasses import asdict, dataclass, fields

from langgraph_reflexion.memory.chroma.cache import Row
from langgraph_reflexion.memory.chroma.ledger import Ledger

FORMAT = 2
HEADER = "header"


@dataclass(frozen=True, kw_only=True)
class Header:
    embeddings: str
    writer: str  # this store's key in tallies
    format: int = FORMAT
    generation: int = 1  # of the index
    upgrading: bool = False

    @classmethod
    def of(cls, row: Row | None) -> "Header | None":
        if not row:
            return None
        return cls(**{x.name: json.loads(row[x.name]) for x in fields(cls) if x.name in row})

    def save(self, ledger: Ledger) -> None:
        ledger.write([{HEADER: {name: json.dumps(x) for name, x in asdict(self).items()}}])
