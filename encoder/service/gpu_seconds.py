"""How long a job will hold the GPU, judged from its size.

ZeroGPU admits a call only if this fits in what is left of the visitor's quota, and may end one that takes longer.
The rates are cautious guesses, and have not been measured on a GPU.
"""

import math
from collections.abc import Callable
from pathlib import Path

from encoder import Config, Model, Recipe, data
from encoder.service import work
from encoder.service.state import Columns, Question, Request

ENTRY_SECONDS = 4  # to start CUDA and copy the weights
OPERATIONS_PER_SECOND = 5e12
LAYER_SECONDS = 0.002  # to launch one layer's kernels, however little they compute
VARIANT_SECONDS = 0.002  # Python's share of one knock-out or patch
SENTENCE_SECONDS = 0.01  # to add one sentence to a corpus's report
ROW_SECONDS = 0.001  # to tokenize one row of a table, and judge the answer
BATCH_SECONDS = 0.005  # to draw one training batch and update the weights
BACKWARD = 3  # a pass with its gradient costs this many without
GRADIENT_POINTS = 64
FAITHFULNESS_PASSES = 64  # for the curves and the quick methods
PRUNING_PASSES, CIRCUIT_PASSES = 8, 17  # over the whole table, though each is taken over a half
BATCH_TOKENS = 4_096
TRAINING_ROWS, TRAINING_TOKENS = 64, 34  # no task's batch is larger
BYTES_PER_TOKEN = 3


def arithmetic(config: Config, layers: float, rows: int, tokens: int) -> float:
    """Seconds for this many texts to pass through this many layers."""
    products = 4 * config.d_model + 2 * config.d_ff + 2 * tokens  # for each number in a token's vector
    return 2 * products * config.d_model * tokens * rows * layers / OPERATIONS_PER_SECOND


def size_of(model: Model, request: Request) -> tuple[int, int]:
    """Layers and tokens."""
    return request.layers or model.config.layers, len(model.plan(request.text, **request.options()).tokens)


def variants(config: Config, layers: int, tokens: int, per_layer: int) -> float:
    """A variant starts at its own layer, so on average it runs half of them."""
    depth = (layers + 1) / 2
    count = layers * per_layer
    return layers * depth * LAYER_SECONDS + count * VARIANT_SECONDS + arithmetic(config, depth, count, tokens)


def sweep(model: Model, request: Request, question: Question) -> float:
    return variants(model.config, *size_of(model, request), model.config.heads)


def patch(model: Model, request: Request, source: str, question: Question) -> float:
    layers, tokens = size_of(model, request)
    return variants(model.config, layers, tokens, model.config.heads + tokens)


def gradients(model: Model, request: Request, question: Question, baseline: str = "") -> float:
    layers, tokens = size_of(model, request)
    return BACKWARD * (layers * LAYER_SECONDS + arithmetic(model.config, layers, GRADIENT_POINTS, tokens))


def pass_for_each_token(model: Model, request: Request) -> float:
    layers, tokens = size_of(model, request)
    passes = math.ceil(tokens**2 / BATCH_TOKENS)
    return passes * layers * LAYER_SECONDS + tokens * VARIANT_SECONDS + arithmetic(model.config, layers, tokens, tokens)


def occlusion(model: Model, request: Request, question: Question, by: str, baseline: str) -> float:
    return pass_for_each_token(model, request)


def faithfulness(model: Model, request: Request, question: Question) -> float:
    layers, tokens = size_of(model, request)
    the_rest = FAITHFULNESS_PASSES * (layers * LAYER_SECONDS + arithmetic(model.config, layers, 1, tokens))
    return gradients(model, request, question) + pass_for_each_token(model, request) + the_rest


def matching(model: Model, request: Request, other: Request) -> float:
    """Its edits take about as long as its products."""
    return 2 * (pass_for_each_token(model, request) + pass_for_each_token(model, other))


def corpus(model: Model, request: Request, path: Path, column: str | None, reading: work.Reading) -> float:
    """The job's own first batch counts the sentences. So a file that is refused costs no quota."""
    sentences = next(step.total for step in work.corpus(model, request, path, column, reading) if step.done)
    tokens = min(path.stat().st_size // (BYTES_PER_TOKEN * sentences), model.cut_tokens)
    layers = request.layers or model.config.layers
    return sentences * SENTENCE_SECONDS + arithmetic(model.config, layers, sentences, tokens)


def table_size(model: Model, path: Path, reading: work.Reading) -> tuple[int, int]:
    """Rows, and tokens in each."""
    rows = max(
        1, data.preview(path, sheet=reading.get("sheet"), encoding=reading.get("encoding"), limits=model.limits).count
    )
    return rows, min(2 + path.stat().st_size // (BYTES_PER_TOKEN * rows), 2 * model.cut_tokens)


def table_pass(model: Model, request: Request, rows: int, tokens: int) -> float:
    layers = request.layers or model.config.layers
    launches = math.ceil(rows * tokens / BATCH_TOKENS) * layers * LAYER_SECONDS
    return launches + rows * ROW_SECONDS + arithmetic(model.config, layers, rows, tokens)


def one_evaluation(model: Model, request: Request, path: Path, columns: Columns, reading: work.Reading) -> float:
    next(work.evaluate(model, request, path, columns, reading))  # so a file that is refused costs no quota
    rows, tokens = table_size(model, path, reading)
    masks_each_token = model.task == "fill-mask" and columns[2] is None
    return table_pass(model, request, *((rows * tokens, tokens // 2) if masks_each_token else (rows, tokens)))


def evaluate(model: Model, request: Request, path: Path, columns: Columns, reading: work.Reading) -> float:
    return 2 * one_evaluation(model, request, path, columns, reading)  # the plain model may be run too


def prune(model: Model, request: Request, path: Path, columns: Columns, reading: work.Reading) -> float:
    return PRUNING_PASSES * one_evaluation(model, request, path, columns, reading)


def circuit(model: Model, request: Request, path: Path, reading: work.Reading) -> float:
    rows, tokens = table_size(model, path, reading)
    return CIRCUIT_PASSES * table_pass(model, request, rows, tokens // 2)


def train(model: Model, recipe: Recipe) -> float:
    config = recipe.config
    one_pass = config.layers * LAYER_SECONDS + arithmetic(config, config.layers, TRAINING_ROWS, TRAINING_TOKENS)
    steps = min(recipe.steps or recipe.TASKS[recipe.task], model.limits.training_steps)
    return steps * (BATCH_SECONDS + BACKWARD * one_pass)


ESTIMATES: dict[work.Work, Callable[..., float]] = {
    work.sweep: sweep,
    work.patch: patch,
    work.gradients: gradients,
    work.occlusion: occlusion,
    work.faithfulness: faithfulness,
    work.matching: matching,
    work.corpus: corpus,
    work.evaluate: evaluate,
    work.prune: prune,
    work.circuit: circuit,
    work.train: train,
}


def gpu_seconds(task: work.Work, model: Model, *arguments: object) -> int:
    return math.ceil(ENTRY_SECONDS + ESTIMATES[task](model, *arguments))
