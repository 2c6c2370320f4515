"""The page's charts as ordinary Plotly figures. Each takes `language="en"` or `"zh"`.

Those that need an analysis run it, unless `result=` gives them what that function of `encoder.analysis` returned.
"""

from encoder.model.modes import export_in_usual_modes
from encoder.views import dataset_tables as dataset_tables  # these three are for the page, and not in the public API
from encoder.views import pictures as pictures
from encoder.views import scene as scene
from encoder.views.activations import layer_writes, norms, paths, similarity, value
from encoder.views.attention import head, lines, link, overview, statistic
from encoder.views.attributions import ShadedText, attribution, faithfulness, head_relevance, shade, shaded_text
from encoder.views.causes import blame, change_name, queries, slices, stress, words
from encoder.views.corpus import arcs, clusters
from encoder.views.dataset_report import dataset_report
from encoder.views.documents import document_head, head_detail
from encoder.views.evaluation import calibration, confusion, example_map, layer_similarity, predicted_numbers
from encoder.views.experiments import comparison, patching, sweep
from encoder.views.explain import cell_products, cell_values, lens
from encoder.views.exports import corpus_csv, describe, head_csv, report
from encoder.views.interactive_view import InteractiveView, interactive
from encoder.views.model_parts import circuit, circuit_curve, importance, probing, pruning_curve
from encoder.views.pictures import overlay, patch_colours, patch_cosines, seen
from encoder.views.retrieval import match_links, matches, ranking
from encoder.views.style import WEIGHT_COLOURS, without_validation
from encoder.views.training import curves, snapshot

__all__ = [
    "WEIGHT_COLOURS",
    "InteractiveView",
    "ShadedText",
    "arcs",
    "attribution",
    "blame",
    "calibration",
    "cell_products",
    "cell_values",
    "change_name",
    "circuit",
    "circuit_curve",
    "clusters",
    "comparison",
    "confusion",
    "corpus_csv",
    "curves",
    "dataset_report",
    "describe",
    "document_head",
    "example_map",
    "faithfulness",
    "head",
    "head_csv",
    "head_detail",
    "head_relevance",
    "importance",
    "interactive",
    "layer_similarity",
    "layer_writes",
    "lens",
    "lines",
    "link",
    "match_links",
    "matches",
    "norms",
    "overlay",
    "overview",
    "patch_colours",
    "patch_cosines",
    "patching",
    "paths",
    "predicted_numbers",
    "probing",
    "pruning_curve",
    "queries",
    "ranking",
    "report",
    "seen",
    "shade",
    "shaded_text",
    "similarity",
    "slices",
    "snapshot",
    "statistic",
    "stress",
    "sweep",
    "value",
    "without_validation",
    "words",
]

export_in_usual_modes(globals(), __all__)
