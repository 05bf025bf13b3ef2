"""Ready-made loops. Each takes a model, further evaluators, and `create_reflexion`'s options."""

from langgraph_reflexion.graphs.recipes.acronym import create_acronym
from langgraph_reflexion.graphs.recipes.alfworld import create_alfworld
from langgraph_reflexion.graphs.recipes.classify import create_classify
from langgraph_reflexion.graphs.recipes.code import create_code
from langgraph_reflexion.graphs.recipes.dialogue import create_dialogue
from langgraph_reflexion.graphs.recipes.general import create_one_prompt
from langgraph_reflexion.graphs.recipes.qa import create_qa
from langgraph_reflexion.graphs.recipes.sql import create_sql
from langgraph_reflexion.graphs.recipes.translation import create_translate

__all__ = [
    "create_acronym",
    "create_alfworld",
    "create_classify",
    "create_code",
    "create_dialogue",
    "create_one_prompt",
    "create_qa",
    "create_sql",
    "create_translate",
]
