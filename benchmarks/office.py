"""WorkBench's tables, with tools of our own over them."""

import copy
import csv
import json
import operator
import re

from langchain_core.tools import StructuredTool, ToolException

ROWS_SHOWN, WIDEST_VALUE, MOST_CHOICES = 12, 60, 6
BOUNDS = {"<": operator.lt, ">": operator.gt}


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


class Office:
    """One table, whose first column is its key, and the staff's addresses."""

    def __init__(self, rows, staff):
        self.rows, self.staff = copy.deepcopy(rows), staff
        self.key, *self.columns = rows[0]
        values = {name: sorted({row[name] for row in rows}) for name in self.columns}
        self.choices = {name: x for name, x in values.items() if len(x) <= MOST_CHOICES}
        self.shown = [x for x in self.columns if max(map(len, values[x])) <= WIDEST_VALUE]

    def search(self, **filters):
        """Find rows by any of their fields. For a date, <YYYY-MM-DD and >YYYY-MM-DD work too."""
        self._check(filters)
        found = [row for row in self.rows if all(_matches(row[x], filters[x]) for x in filters)]
        lines = [
            json.dumps({"id": row[self.key], **{x: row[x] for x in self.shown if row[x]}})
            for row in found[:ROWS_SHOWN]
        ]
        return "\n".join([f"Rows found: {len(found)}", *lines])

    def add(self, **fields):
        """Add a row."""
        self._check(fields, exactly=True)
        id = f"{max(int(row[self.key]) for row in self.rows) + 1:08}"
        self.rows.append({self.key: id, **dict.fromkeys(self.columns, ""), **fields})
        return f"Added {id}."

    def update(self, id, field, new_value):
        """Change one field of the row with this id."""
        self._check({field: new_value}, exactly=True)
        self._row(id)[field] = new_value
        return "Updated."

    def delete(self, id):
        """Delete the row with this id."""
        self.rows.remove(self._row(id))
        return "Deleted."

    def find_email(self, name):
        """A colleague's email address."""
        first = name.lower().partition(" ")[0]
        return ", ".join(x for x in self.staff if x.startswith(first)) or "Nobody has that name."

    def call(self, name, arguments):
        given = {x: str(value) for x, value in arguments.items() if value not in (None, "")}
        try:
            return getattr(self, name)(**given)
        except TypeError as error:
            raise ToolException(f"Error: {error}") from error

    def tools(self):
        fields = {
            "search": self.shown,
            "add": self.shown,
            "update": ["id", "field", "new_value"],
            "delete": ["id"],
            "find_email": ["name"],
        }
        return [
            StructuredTool(
                name=name,
                description=getattr(self, name).__doc__,
                args_schema={"type": "object", "properties": {x: {"type": "string"} for x in own}},
                func=lambda _name=name, /, **arguments: self.call(_name, arguments),
                handle_tool_error=True,
            )
            for name, own in fields.items()
        ]

    def _row(self, id):
        for row in self.rows:
            if row[self.key] == id:
                return row
        raise ToolException(f"Error: no row has the id {id!r}.")

    def _check(self, fields, exactly=False):
        for name, value in fields.items():
            if name not in self.columns:
                raise ToolException(f"Error: no field {name!r}. Use {', '.join(self.columns)}.")
            if exactly and value not in (choices := self.choices.get(name, [value])):
                raise ToolException(f"Error: {name} must be one of {', '.join(choices)}.")


def _matches(value, wanted):
    if re.fullmatch(r"[<>] ?\d{4}-\d\d-\d\d", wanted):
        return bool(value) and BOUNDS[wanted[0]](value, wanted[1:].strip())
    return wanted.lower() in value.lower()
