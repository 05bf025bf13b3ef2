"""The loop's nodes, and the actors and evaluators that they run."""

from langgraph_reflexion.nodes.actors.environment import (
    Environment,
    EnvironmentActor,
    Observation,
)
from langgraph_reflexion.nodes.actors.protocol import Actor, Brief, Draft
from langgraph_reflexion.nodes.evaluators.command_check import CommandCheck
from langgraph_reflexion.nodes.evaluators.exact_match import ExactMatch
from langgraph_reflexion.nodes.evaluators.json_schema import JsonSchema
from langgraph_reflexion.nodes.evaluators.openevals import from_openevals
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Judge, Score
from langgraph_reflexion.nodes.evaluators.python_tests import PythonTests
from langgraph_reflexion.nodes.evaluators.rubric import Criterion, Rubric

__all__ = [
    "Actor",
    "Attempt",
    "Brief",
    "CommandCheck",
    "Criterion",
    "Draft",
    "Environment",
    "EnvironmentActor",
    "ExactMatch",
    "JsonSchema",
    "Judge",
    "Observation",
    "PythonTests",
    "Rubric",
    "Score",
    "from_openevals",
]
