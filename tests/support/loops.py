"""Shorthands for tests of the loop."""

import asyncio
import json

from langgraph_reflexion.nodes import Score

# Unlike tasks, each on its own subject.
TOPICS = [
    *("volcanoes", "tax returns", "knitting", "jazz chords", "bee keeping", "the Roman senate"),
    *("sourdough", "chess openings", "tidal power", "malaria", "origami", "mortgages", "comets"),
    *("rugby", "Python decorators", "glaciers", "opera", "dental floss", "submarines", "tulips"),
    *("elections", "camels", "encryption", "perfume", "earthquakes", "yoga", "printing presses"),
    *("coffee", "satellites", "divorce law", "penguins", "cement", "poker", "vaccines", "violins"),
    *("deserts", "inflation", "sushi", "telescopes", "tattoos", "railways", "mushrooms", "karate"),
    *("Buddhism", "plastics", "weddings", "lasers", "piracy", "wool", "insomnia", "algebra"),
    *("circuses", "whisky", "robots", "passports", "coral", "cartoons", "shoes", "nuns", "snow"),
]


def is_good(attempt):
    return Score(attempt.answer == "good", "Say good.")


def by_answer(attempt):
    """The answer is its own score."""
    return float(attempt.answer)


def run(graph, task="The task.", data=None, mode="sync", **options):
    input = {"messages": task, "task_data": data}
    if mode == "async":
        return asyncio.run(graph.ainvoke(input, **options))["reflexion"]
    return graph.invoke(input, **options)["reflexion"]


def text_of(prompt):
    return "\n".join(message.text for message in prompt)


def verdict(**points):
    return json.dumps({name: {"reason": f"On {name}.", "points": n} for name, n in points.items()})


def steps(*actions):
    return [json.dumps({"thought": "Hm.", "action": action}) for action in actions]
