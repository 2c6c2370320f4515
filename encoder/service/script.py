"""The page as a short Python script that prints the numbers on the screen."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import encoder
from encoder import STUDIES, Config, Interventions, Metric, Model, Similarity, data
from encoder.service.concepts import FromTable
from encoder.service.host import Host
from encoder.service.models import SHARED, TEXT_TOWER
from encoder.service.state import TRAINED, TUTORIAL, Call, Question, Request, Shared, View
from encoder.storage import digest
from encoder.tasks.metrics import Combination


@dataclass(frozen=True)
class Beside:
    """The runs that the screen shows beside its own."""

    other: Request | None = None  # a second sentence that is encoded alone
    query: Request | None = None  # what the passages are ranked for
    second_picture: Request | None = None
    lines_up: bool = False  # whether the pinned run can be compared with this one, token by token
    more_lines: tuple[str, ...] = ()  # that the open tab writes itself


def python_script(
    host: Host, model: Model, shared: Shared, question: Question | None, calls: list[Call], beside: Beside
) -> str:
    """`calls` are the studies on the screen. A `question` that is only half filled in is None."""
    request = shared.request
    lines = ["import encoder", "", f"model = {model_expression(host, request)}"]
    if shared.view.tab != "corpus":
        lines += sentence_lines(host, model, shared, question, beside)
    for call in calls:
        lines += study_lines(host, request, call)
    return as_script(lines)


def document_script(host: Host, request: Request, tab: str, place: tuple[int, ...], calls: list[Call]) -> str:
    """`place` is the layer, the head and the token whose row of attention is shown."""
    lines = ["import encoder", "", f"model = {model_expression(host, request)}"]
    if tab != "corpus":
        lines += [
            f"text = {request.text!r}",
            f"trace = model.run(text, {option_keywords(request)})",
            "print(trace.basis.describe(), *trace.predictions(), sep='\\n')",
            f"row = trace.attention_row{place}",
            "print(*((at, trace.tokens[at], float(row[at])) for at in row.topk(10).indices.tolist()), sep='\\n')",
        ]
    return as_script(lines + [line for call in calls for line in study_lines(host, request, call)])


def as_script(lines: list[str]) -> str:
    script = "\n".join(lines) + "\n"
    if any(line.partition(" = ")[2].startswith("explored(") for line in lines):
        script = script.replace("\n", "\nfrom encoder.ui.notebook import explored\n", 1)
    return script


def sentence_lines(host: Host, model: Model, shared: Shared, question: Question | None, beside: Beside) -> list[str]:
    request = shared.request
    view = shared.view
    if view.tab != "attention":  # its switches act nowhere else
        view = view.change(dict.fromkeys(["mean", "words", "hide_special", "weighted"], False))
    shown = f"{view.layer}, {None if view.mean else view.head}, words={view.words}, special={not view.hide_special}"
    lines = [
        f"text = {literal(request.input)}",
        f"options = dict({option_keywords(request)})",
        "trace = model.run(text, **options)",
        "print(trace.basis.describe(), trace, sep='\\n')",
        "",
        f"head = encoder.analysis.attention_map(trace, {shown}, weighted={view.weighted})",
        "print(head.labels, head.weights, sep='\\n')",
        *tab_lines(model, view, question),
        *beside.more_lines,
    ]
    if second := beside.second_picture:
        lines += [
            f"second = model.run({literal(second.input)}, {option_keywords(second)})",
            f"second_cosines = encoder.analysis.cosines_from(trace, {view.token}, depth, second)",
            "print(second.picture.on_grid(second_cosines))",
        ]
    if query := beside.query:
        lines += [f"ranking = model.rank({query.text!r}, {view.passage_lines!r}, {option_keywords(query)})"]
        lines += ["print(ranking.scores, ranking.ranks, sep='\\n')"]
    if other := beside.other:
        lines += [
            f"other = model.embed({other.text!r}, {option_keywords(other)})",
            "similarity = trace.batch_output.similarity(other)[0]",
            "print(similarity)",
        ]
    if request.interventions:
        lines += [
            "plain = model.run(text, **options | {'interventions': []})",
            "moved = encoder.analysis.effect(plain, trace)",
            "print(plain, moved)",
        ]
    if (pinned := shared.pinned) and view.tool == "compare":
        lines += [
            f"pinned_model = {model_expression(host, pinned)}",
            f"pinned = pinned_model.run({literal(pinned.input)}, {option_keywords(pinned)})",
            f"pinned_head = pinned.attention[min({view.layer}, pinned.layers - 1), min({view.head}, pinned.heads - 1)]",
            "print(pinned, pinned_head, sep='\\n')",
        ]
        lines += ["print(encoder.analysis.compare(pinned, trace).ranking())"] if beside.lines_up else []
    return lines


def study_lines(host: Host, request: Request, call: Call) -> list[str]:
    """A result stays on the screen when the page changes, so it is repeated on the model and inputs that it had."""
    lines = [""]
    model = "model"
    if call.request.model_key != request.model_key:
        model = "earlier_model"
        lines.append(f"{model} = {model_expression(host, call.request)}")
    keywords = call.keywords
    arguments = [
        *map(literal, call.arguments),
        as_keywords({key: keywords[key] for key in keywords if key not in call.other_models}),
    ]
    for name, other in call.other_models.items():
        lines.append(f"{name} = {model_expression(host, other)}")
        arguments.append(f"{name}={name}")
    steps = f"{model}.{STUDIES[call.study].method}({', '.join(filter(None, arguments))})"
    return [*lines, f"{call.study} = encoder.finish({steps})", f"print({call.study}.report())"]


def variable_for(concept: encoder.Concept) -> str:
    return f"concept_{digest(concept.source)[:6]}"


def table_call(made: FromTable) -> str:
    return f"concept({literal(made.file)}, {as_keywords(made.keywords)})"


def with_table_concepts(host: Host, request: Request, script: str, concepts: list[FromTable]) -> str:
    """The script, which now makes these concepts as soon as it has its model. Their JSON would not say how."""
    lines = script.splitlines()
    after = 1 + next(at for at, line in enumerate(lines) if line.startswith("model = "))
    for made in {each.concept: each for each in concepts}.values():
        is_same = made.request.model_key == request.model_key
        model = "model" if is_same else model_expression(host, made.request).partition("  # ")[0]
        lines.insert(after, f"{variable_for(made.concept)} = {model}.{table_call(made)}")
    return "\n".join([*lines, ""])


def written(item: encoder.Intervention) -> str:
    """Source code for an intervention. A concept from a table is a variable, which `with_table_concepts` sets."""
    if isinstance(item, encoder.Steer | encoder.Erase) and not item.concept.typed:
        others = {name: value for name, value in vars(item).items() if name != "concept"}
        return f"encoder.{type(item).__name__}({variable_for(item.concept)}, {as_keywords(others)})"
    return f"encoder.{item!r}" if is_plain_to_write(item) else str(item.to_json())


def is_plain_to_write(item: encoder.Intervention) -> bool:
    """A kind that the user has declared has no name in `encoder`, and a concept no code. Those are written as JSON."""
    return type(item).__name__ in encoder.__all__ and not any(
        isinstance(each, dict) for each in item.to_json().values()
    )


def literal(value: Any) -> str:
    """Source code for a value. A text is always written by `repr`, so that any sentence stays a string."""
    if isinstance(value, Interventions):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, Similarity) and isinstance(value.text, Path):
        return f"encoder.Similarity({literal(value.text)})"
    if isinstance(value, data.StoredPicture):
        return f"encoder.data.StoredPicture.at({literal(value.place)}, {str(value)!r}, {value.member})"
    if isinstance(value, Combination):
        return f"({literal(value.first)} {value.sign} {literal(value.second)})"
    if isinstance(value, Metric):
        return f"encoder.{value!r}"
    if isinstance(value, Path):  # an upload goes by its own name, as its place on the server is no use to anybody
        folder = {data.SAMPLES: "encoder.data.SAMPLES / ", data.PICTURES: "encoder.data.PICTURES / "}
        return folder.get(value.parent, "") + repr(value.name)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {literal(each)}" for key, each in value.items()) + "}"
    return repr(value)


def as_keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in values.items())


def option_keywords(request: Request) -> str:
    return as_keywords(request.changed_options())


def model_expression(host: Host, request: Request) -> str:
    extra = "" if host.models.dtype in (None, "float32") else f", dtype={host.models.dtype!r}"
    if request.model.endswith(TEXT_TOWER):
        whole = model_expression(host, Request(model=request.model.removesuffix(TEXT_TOWER)))
        return whole.partition("  # ")[0] + ".text_tower"
    if request.model.startswith(TRAINED):
        return 'encoder.load("model.zip")  # the download from the Train tab'
    if request.model.startswith(SHARED):
        return f"explored({request.model!r})  # it is in memory, so run this in the notebook that opened the page"
    if request.model != TUTORIAL:
        return f"encoder.load({request.model if host.public else host.models.source(request.model)!r}{extra})"
    config = asdict(request.architecture.over(Config()))
    usual = asdict(Config())
    changed = ", ".join(f"{name}={value!r}" for name, value in config.items() if value != usual[name])
    return f"encoder.build(encoder.Config({changed}), seed={request.seed}{extra})"


def tab_lines(model: Model, view: View, question: Question | None) -> list[str]:
    match view.tool:
        case "attention":
            return attention_lines(view)
        case "inside":
            return [f"value = trace[{view.stage_name!r}]", "print(value)"]
        case "activations" if model.readout.reads_pictures:
            depth = "trace.layers" if view.depth is None else f"min({view.depth}, trace.layers)"
            return [
                f"depth = {depth}",
                "colours, shares = encoder.analysis.patch_colours(trace, depth)",
                f"cosines = encoder.analysis.cosines_from(trace, {view.token}, depth)",
                "print(shares, trace.picture.on_grid(cosines))",
            ]
        case "activations":
            return [
                f"hidden = trace.hidden[{view.layer + 1}]",
                f"neurons = trace['layers.{view.layer}.feed_forward.activations']",
                "print(hidden, neurons)",
            ]
        case "explain" if question:
            return explain_lines(model, view, question)
    return []


def attention_lines(view: View) -> list[str]:
    lines = []
    if view.to is not None:
        lines += [
            f"links = encoder.analysis.rank_heads(trace, {view.token}, {view.to})",
            "print(*links[:6], sep='\\n')",
        ]
    if view.key is not None:
        place = f"{view.layer}, {view.head}, {view.token}, {view.key}"
        lines += [
            f"cell = encoder.analysis.cell_arithmetic(trace, {place})",
            "print(cell.dot, cell.score, cell.weight)",
        ]
    return lines


def explain_lines(model: Model, view: View, question: Question) -> list[str]:
    """A method that is a job is repeated by `study_lines`."""
    lines = [f"question = dict({as_keywords(question.keywords())})"]
    if model.task:
        lines += [
            f"lens = encoder.analysis.lens(trace, **question | dict(position={question.position}))",
            "print(lens.values)",
        ]
    if view.without:
        baseline = f", baseline={view.baseline!r}" if view.method == "occlusion" and view.baseline else ""
        lines += [
            f"without = encoder.analysis.take_out(trace, {list(view.without)}, **question{baseline})",
            "print(without.before, without.after, without.trace)",
        ]
    if view.method in ("lrp", "gamma_lrp"):
        lines += [
            f"relevance = encoder.analysis.relevance(trace, method={view.method!r}, **question)",
            "scores = relevance.scores",
        ]
        lines += ["print(scores, relevance.heads, relevance.strongest_neurons(), sep='\\n')"]
    elif view.method in ("alti", "norm", "rollout", "gradient_rollout", "attention"):
        lines += [f"scores = model.attribute(text, method={view.method!r}, **question, **options)", "print(scores)"]
    return lines
