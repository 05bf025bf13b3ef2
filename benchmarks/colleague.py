"""How a colleague does a WorkBench task. Its answers list only the changes, and no lookup."""

import ast
import re
from datetime import date, datetime, timedelta

TODAY = date(2023, 11, 30)
VERBS = {"add": "add", "create": "add", "update": "update", "delete": "delete"}
OWNERS = ("name", "name_1", "assigned_to_first_name")
STAFF = (*OWNERS, "name_2", "new_assigned_to_first_name")
OVERDUE = {"list_name": "Backlog", "due_date": f"<{TODAY}"}
# What a phrase of a task's template asks for: one search for each of these.
MEANINGS = {
    "in progress t": [{"list_name": "In Progress"}],
    "are in review": [{"list_name": "In Review"}],
    "overdue": [OVERDUE],
    "unfinished": [{"list_name": "In Progress"}],
    "most urgent": [{"list_name": "Backlog"}],
    "leads": [{"status": "Lead"}],
    "qualified or in proposal": [{"status": "Qualified"}, {"status": "Proposal"}],
    "responded to a proposal": [{"status": "Proposal"}],
}


def right_calls(task, office):
    """A grammar admits a tool's fields only in their order, so they are given in it."""
    order = [office.key, "id", "name", *office.columns, "field", "new_value"]
    slots = _slots(task)
    people = [("find_email", {"name": x.title()}) for slot, x in slots.items() if slot in STAFF]
    searches = [("search", x) for x in _searches(task["base_template"], slots, office)]
    for tool, given in [*people, *searches, *_changes(task)]:
        names = sorted(given, key=order.index)
        yield tool, {"id" if name == office.key else name: given[name] for name in names}


def _slots(task):
    """The words that stand for its template's slots, in the request's order."""
    parts = re.split(r"\{(\w+)\}", task["chosen_template"])
    found = re.fullmatch("(.+?)".join(map(re.escape, parts[::2])), task["query"])
    return dict(zip(parts[1::2], found.groups(), strict=True))


def _searches(template, slots, office):
    if template.startswith(("Add", "Create")):
        return []
    if "event_start" in office.columns:
        return _calendar_searches(slots, office)
    if customer := slots.get("current_customer_name"):
        return [{"customer_name": customer}]
    owner = next((slots[x] for x in OWNERS if x in slots), None)
    named = {"assigned_to_email": office.find_email(owner)} if owner else {}
    if product := slots.get("natural_language_product_interest"):
        named["product_interest"] = product.title()
    if status := slots.get("new_status_natural_language"):
        named["status"] = status.title()
    if weeks := slots.get("weeks"):
        named["last_contact_date"] = f"<{TODAY - timedelta(weeks=int(weeks))}"
    meant = next((x for phrase, x in MEANINGS.items() if phrase in template), [{}])
    return [named | filters for filters in meant]


def _calendar_searches(slots, office):
    filters = {"event_start": f">{TODAY}"}
    if day := slots.get("natural_language_date"):
        filters["event_start"] = str(datetime.strptime(f"{day} {TODAY.year}", "%B %d %Y").date())
    elif weekday := slots.get("next_day"):
        week = (TODAY + timedelta(days) for days in range(1, 8))
        filters["event_start"] = str(next(x for x in week if f"{x:%A}" == weekday))
    elif "event_name" in slots:
        filters["event_name"] = slots["event_name"]
    if name := slots.get("name"):
        filters["participant_email"] = office.find_email(name)
    if "duration" in slots and not day:  # it looks back for a meeting, and then for a free slot
        since = TODAY - timedelta(int(slots["duration"]))
        return [filters | {"event_start": f">{since}"}, {"event_start": str(TODAY + timedelta(1))}]
    return [filters]


def _changes(task):
    for text in ast.literal_eval(task["answer"]):
        call = ast.parse(text, mode="eval").body
        verb = VERBS[call.func.value.attr.partition("_")[0]]
        yield verb, {x.arg: x.value.value for x in call.keywords}
