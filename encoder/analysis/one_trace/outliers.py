"""A few dimensions of the residual stream are far larger than the rest, whatever the text (Kovaleva et al. 2021)."""

from dataclasses import dataclass

from encoder.runs.trace import Trace

DEVIATIONS = 3
SHARE_OF_LAYERS = 0.5


@dataclass(frozen=True)
class Outlier:
    dimension: int
    layers: tuple[int, ...]  # after which it stands out
    deviations: float  # how far it lies from the other dimensions after those layers, on average


def outlier_dimensions(trace: Trace) -> list[Outlier]:
    """The dimensions whose mean over the tokens lies 3 standard deviations from the others', after half of the layers.

    The furthest comes first. Special tokens count, as they do for the model.
    """
    means = trace.hidden[1:, : trace.text.unpadded_length].float().mean(1)  # [layer, d]
    deviations = ((means - means.mean(-1, keepdim=True)) / means.std(-1, keepdim=True)).abs().nan_to_num()
    stands_out = deviations > DEVIATIONS
    found = []
    for dimension in (stands_out.float().mean(0) >= SHARE_OF_LAYERS).nonzero()[:, 0].tolist():
        layers = stands_out[:, dimension].nonzero()[:, 0].tolist()
        found.append(Outlier(dimension, tuple(layers), float(deviations[layers, dimension].mean())))
    return sorted(found, key=lambda each: -each.deviations)
