"""A request as a short Python script that gives the numbers on the screen."""

from dataclasses import asdict

from encoder import Config, Model
from encoder.service.host import Host
from encoder.service.models import SHARED
from encoder.service.state import TRAINED, TUTORIAL, Asked, Question, Request, Shared, View

DEFAULTS = Request(model="").options()


def python_script(
    host: Host,
    model: Model,
    shared: Shared,
    question: Question | None,
    measured: dict[str, Asked],
    other: Request | None,
    query: Request | None = None,
) -> str:
    """`measured` is what each job on the screen was asked, `other` a second sentence that is encoded alone, and
    `query` what the passages are ranked for. A `question` that is only half filled in is None.

    Every value is written with `repr`, so that any sentence stays a string.
    """
    request = shared.request
    view = shared.view
    if view.tab != "attention":  # its switches act nowhere else
        view = view.change(dict.fromkeys(["mean", "words", "hide_special", "weighted"], False))
    shown = f"{view.layer}, {None if view.mean else view.head}, words={view.words}, special={not view.hide_special}"
    lines = [
        "import encoder",
        "",
        f"model = {model_expression(host, request)}",
        f"text = {request.text!r}",
        f"options = dict({option_keywords(request)})",
        "trace = model.run(text, **options)",
        "print(trace)",
        "",
        f"head = encoder.analysis.attention_map(trace, {shown}, weighted={view.weighted})",
        "print(head.labels, head.weights, sep='\\n')",
        *tab_lines(model, view, question),
    ]
    if question and not measured and (view.tool == "sweep" or (view.tool == "patch" and view.source.strip())):
        asked = question.without_target() if view.tool == "patch" else question
        measured = {view.tool: Asked(request, question=asked, source=view.source)}
    for slot, its_inputs in measured.items():
        lines += measured_lines(host, slot, request, its_inputs)
    if query:
        lines += [f"ranking = model.rank({query.text!r}, {view.passage_lines!r}, {option_keywords(query)})"]
        lines += ["print(ranking.scores, ranking.ranks, sep='\\n')"]
    if other:
        lines += [
            f"other = model.embed({other.text!r}, {option_keywords(other)})",
            "similarity = trace.batch_output.similarity(other)[0]",
            "print(similarity)",
        ]
    if (
        other
        and view.tool == "explain"
        and request.dropout_seed is None
        and model.similarity_function in ("cosine", "dot")
    ):
        lines += [
            f"other_trace = model.run({other.text!r}, {option_keywords(other)})",
            "*_, last_step = encoder.analysis.matching_steps(trace, other_trace)",
            "print(last_step.result.scores)",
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
            f"pinned = pinned_model.run({pinned.text!r}, {option_keywords(pinned)})",
            "print(pinned, encoder.analysis.compare(pinned, trace).ranking())",
        ]
    requests = [request, pinned, *(each.request for each in measured.values())]
    if any(each and each.model.startswith(SHARED) for each in requests):
        lines.insert(1, "from encoder.ui.notebook import explored")
    return "\n".join(lines) + "\n"


def option_keywords(request: Request) -> str:
    options = {name: repr(value) for name, value in request.options().items() if value != DEFAULTS[name]}
    if request.interventions:
        options["interventions"] = "[" + ", ".join(f"encoder.{item!r}" for item in request.interventions) + "]"
    return ", ".join(f"{name}={value}" for name, value in options.items())


def question_line(question: Question) -> str:
    if question.metric is not None:
        return f"question = dict(metric=encoder.{question.metric!r})"
    return f"question = dict({', '.join(f'{name}={value!r}' for name, value in question.keywords().items())})"


def model_expression(host: Host, request: Request) -> str:
    extra = "" if host.models.dtype in (None, "float32") else f", dtype={host.models.dtype!r}"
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
        case "inside":
            return [f"value = trace[{view.stage_name!r}]", "print(value)"]
        case "activations":
            return [
                f"hidden = trace.hidden[{view.layer + 1}]",
                f"neurons = trace['layers.{view.layer}.feed_forward.activations']",
                "print(hidden, neurons)",
            ]
        case "explain" if question:
            return explain_lines(model, view, question)
    return []


def explain_lines(model: Model, view: View, question: Question) -> list[str]:
    """A method that is a job is repeated by `measured_lines`."""
    lines = [question_line(question)]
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
    if view.method == "lrp":
        lines += ["relevance = encoder.analysis.relevance(trace, **question)", "scores = relevance.scores"]
        lines += ["print(scores, relevance.heads, relevance.strongest_neurons(), sep='\\n')"]
    elif view.method in ("alti", "norm", "rollout"):
        lines += [f"scores = model.attribute(text, method={view.method!r}, **question, **options)", "print(scores)"]
    return lines


def measured_lines(host: Host, slot: str, request: Request, asked: Asked) -> list[str]:
    """A job's result stays on the screen when the page changes, so it is repeated on the inputs that it had."""
    lines = ["", question_line(asked.question)]
    model = "model"
    text, keywords = "text", "**question, **options"
    if asked.request != request:
        lines.append("# The result on the screen was computed on these earlier inputs.")
        text, keywords = repr(asked.request.text), f"**question, {option_keywords(asked.request)}"
    if asked.request.model_key != request.model_key:
        model = "earlier_model"
        lines.append(f"{model} = {model_expression(host, asked.request)}")
    settings = "".join(f"{name}={value!r}, " for name, value in asked.settings.items())
    name, call = {
        "gradients": ("scores", f"attribute({text}, {settings}{keywords})"),
        "occlusion": ("scores", f"attribute({text}, method='occlusion', {settings}{keywords})"),
        "faithfulness": ("faithfulness", f"faithfulness({text}, {keywords})"),
        "sweep": ("sweep", f"sweep({text}, {keywords})"),
        "patch": ("patching", f"patch({asked.source!r}, {text}, {keywords})"),
    }[slot]
    return [*lines, f"{name} = {model}.{call}", f"print({name})"]
