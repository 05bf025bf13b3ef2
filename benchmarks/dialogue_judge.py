"""The dialogue judge's rank correlation with people's ratings in FED.

Usage: dialogue_judge.py FED.json [MODEL] [COUNT]
"""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from scipy.stats import spearmanr

from langgraph_reflexion.graphs import ModelError
from langgraph_reflexion.graphs.recipes.writing import DIALOGUE_CRITERIA
from langgraph_reflexion.nodes import Attempt, Rubric

path, model, count = [*sys.argv[1:], *[None, "local", 30][len(sys.argv) - 1 :]]
rated = [row for row in json.loads(Path(path).read_bytes()) if "response" in row]
judge = Rubric(DIALOGUE_CRITERIA, model=model)


def both(row):
    people = fmean(mark for mark in row["annotations"]["Overall"] if not isinstance(mark, str))
    try:
        score = judge(Attempt(task=row["context"], answer=row["response"]))
    except ModelError as error:
        print(f"Ungraded: {error}", flush=True)
        return None
    print(f"judge {score.details['total']}/30, people {people:.1f}/4", flush=True)
    return score.value, people


with ThreadPoolExecutor(4) as pool:
    pairs = list(filter(None, pool.map(both, random.Random(0).sample(rated, int(count)))))
found = spearmanr(*zip(*pairs, strict=True))
print(f"{model}: Spearman {found.statistic:.2f} (p = {found.pvalue:.2f}) on {len(pairs)} responses")
