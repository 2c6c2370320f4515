"""How good one query's ranking is, as `trec_eval` defines it. A document is relevant if its grade is above zero."""

import math
from collections.abc import Iterable, Mapping, Sequence

from encoder.tasks.estimates import Estimate
from encoder.tasks.scores import mean

TOP = 10
DEPTH = 100
NAMES = (f"ndcg@{TOP}", f"mrr@{TOP}", f"recall@{DEPTH}")


def in_order(scores: Mapping[str, float]) -> list[str]:
    """Documents' ids, the best first. Those that tie go by their ids as text, descending: `d9` comes before `d10`."""
    return sorted(scores, key=lambda id_: (scores[id_], id_), reverse=True)


def discounted_gain(grades: Iterable[float]) -> float:
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def measures(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[str, float]:
    """`ranking` has documents' ids, the best first."""
    found = [grades.get(each, 0) for each in ranking[:DEPTH]]
    relevant = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
    if not relevant:
        return dict.fromkeys(NAMES, 0.0)
    ndcg = discounted_gain(found[:TOP]) / discounted_gain(relevant[:TOP])
    reciprocal_rank = next((1 / rank for rank, grade in enumerate(found[:TOP], 1) if grade > 0), 0.0)
    recall = sum(grade > 0 for grade in found) / len(relevant)
    return dict(zip(NAMES, (ndcg, reciprocal_rank, recall), strict=True))


def mean_measures(by_query: Sequence[Mapping[str, float]]) -> dict[str, Estimate]:
    return {name: mean([each[name] for each in by_query]) for name in NAMES if by_query}
