"""Traces in, numbers out. Each function works on the trace's own device, and honours its interventions and hooks."""

from encoder.analysis.attribution.flow import flow_steps, read_flow
from encoder.analysis.attribution.gradients import Gradients, gradient_steps
from encoder.analysis.experiments.patching import patch_steps
from encoder.analysis.experiments.sweep import Sweep, sweep_steps
from encoder.analysis.one_trace.arithmetic import Cell, cell_arithmetic
from encoder.analysis.one_trace.comparison import Comparison, compare, effect
from encoder.analysis.one_trace.geometry import residual_writes, similarity, token_paths, top_neurons
from encoder.analysis.one_trace.heads import head_roles, head_statistics
from encoder.analysis.one_trace.highlights import HeadSummary, Link, head_summaries, rank_heads, telling_link
from encoder.analysis.one_trace.lens import Lens, answers_by_depth, lens
from encoder.analysis.one_trace.tiles import HeadTiles, head_tiles
from encoder.analysis.one_trace.words import AttentionMap, attention_map, attention_maps, special_share

__all__ = [
    "AttentionMap",
    "Cell",
    "Comparison",
    "Gradients",
    "HeadSummary",
    "HeadTiles",
    "Lens",
    "Link",
    "Sweep",
    "answers_by_depth",
    "attention_map",
    "attention_maps",
    "cell_arithmetic",
    "compare",
    "effect",
    "flow_steps",
    "gradient_steps",
    "head_roles",
    "head_statistics",
    "head_summaries",
    "head_tiles",
    "lens",
    "patch_steps",
    "rank_heads",
    "read_flow",
    "residual_writes",
    "similarity",
    "special_share",
    "sweep_steps",
    "telling_link",
    "token_paths",
    "top_neurons",
]
