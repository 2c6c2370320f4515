"""The control for steering and erasing: what the same change does to the answers in a few random directions."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from encoder.catalogue import say
from encoder.runs.forward import computing
from encoder.runs.plan import Plan
from encoder.runs.trace import Trace
from encoder.runs.tracing import run_plans
from encoder.studies.concept.steering import AlongAConcept

DIRECTIONS = 4
ANSWERS = 2  # the likeliest of each of the two runs


@dataclass(frozen=True)
class Shift:
    """One answer's probability, or score, in the plain run, in the changed run, and over the random directions."""

    label: str
    plain: float
    changed: float
    lowest: float
    highest: float


def in_random_direction(plan: Plan, seed: int) -> Plan:
    """The same run, with each concept replaced by a random direction of its length. Other interventions stay."""
    items = [
        replace(item, concept=item.concept.random(seed)) if isinstance(item, AlongAConcept) else item
        for item in plan.settings.interventions
    ]
    return plan.change(interventions=items)


@computing()
def shifts(plain: Trace, changed: Trace, nth: int = 0, language: str = "en") -> list[Shift]:
    """The leading answers of both runs' nth prediction. Without one, each output's cosine to the plain one."""
    plans = [in_random_direction(changed.plan, seed) for seed in range(DIRECTIONS)]
    traces = [plain, changed, *run_plans(plans, known=[plain, changed], attention=False)]
    if plain.predictions():
        both = [each.predictions()[nth].first(ANSWERS) for each in (plain, changed)]
        labels = {
            at: label for each in both for at, label in zip(each.indices, each.shown_labels(language), strict=True)
        }
        table = torch.stack([answer_values(each, nth)[list(labels)] for each in traces])  # [run, answer]
    else:
        labels = {0: say("steering.cosine", language)}
        outputs = torch.stack([compared_output(each) for each in traces])
        table = torch.cosine_similarity(outputs, outputs[:1])[:, None]
    return [
        Shift(label, before, after, min(by_chance), max(by_chance))
        for label, (before, after, *by_chance) in zip(labels.values(), table.T.tolist(), strict=True)
    ]


def answer_values(trace: Trace, nth: int) -> Tensor:
    """[answer]: what `Prediction.values` would be for every answer."""
    readout, output = trace.plan.readout, trace.batch_output
    position = readout.predicted_positions(trace.text)[nth] or 0
    logits = readout.logits(output.states, output.counted, output.texts, [position])
    return (readout.activated(logits) if readout.is_score else readout.probabilities(logits))[0]


def compared_output(trace: Trace) -> Tensor:
    """The sentence's embedding, where that is the model's answer, and otherwise all its tokens' last states."""
    if trace.plan.readout.embeds_sentences:
        return trace.batch_output.embedding()[0].float()
    return trace.output[: trace.text.unpadded_length].flatten().float()
