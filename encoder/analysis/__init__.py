"""Traces in, numbers out. Each function works on the trace's own device, and honours its interventions."""

from encoder.analysis.one_trace.arithmetic import cell_arithmetic
from encoder.analysis.one_trace.comparison import compare, effect
from encoder.analysis.one_trace.geometry import residual_writes, similarity, token_paths, top_neurons
from encoder.analysis.one_trace.heads import head_statistics
from encoder.analysis.one_trace.lens import lens
from encoder.analysis.one_trace.words import attention_map

__all__ = [
    "attention_map",
    "cell_arithmetic",
    "compare",
    "effect",
    "head_statistics",
    "lens",
    "residual_writes",
    "similarity",
    "token_paths",
    "top_neurons",
]
