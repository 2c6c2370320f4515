"""A request as a short Python script that gives the numbers on the screen."""

from dataclasses import asdict

from encoder import Config, Model
from encoder.service.host import Host
from encoder.service.state import TRAINED, TUTORIAL, Question, Request, Shared, View

DEFAULTS = Request(model="").options()


def python_script(host: Host, model: Model, shared: Shared, question: Question) -> str:
    """Every value is written with `repr`, so that any sentence stays a string."""
    request = shared.request
    view = shared.view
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
    if request.model != TUTORIAL:
        return f"encoder.load({request.model if host.public else host.models.source(request.model)!r}{extra})"
    config = asdict(request.architecture.over(Config()))
    usual = asdict(Config())
    changed = ", ".join(f"{name}={value!r}" for name, value in config.items() if value != usual[name])
    return f"encoder.build(encoder.Config({changed}), seed={request.seed}{extra})"


def tab_lines(model: Model, view: View, question: Question) -> list[str]:
    match view.tool:
        case "inside":
            return [f"value = trace[{view.stage_name!r}]", "print(value)"]
        case "activations":
            return [
                f"hidden = trace.hidden[{view.layer + 1}]",
                f"neurons = trace['layers.{view.layer}.feed_forward.activations']",
                "print(hidden, neurons)",
            ]
        case "explain":
            return explain_lines(model, question)
        case "sweep":
            return [question_line(question), "sweep = model.sweep(text, **question, **options)", "print(sweep)"]
        case "patch" if view.source.strip():
            return [
                question_line(question.without_target()),
                f"patching = model.patch({view.source!r}, text, **question, **options)",
                "print(patching)",
            ]
    return []


def explain_lines(model: Model, question: Question) -> list[str]:
    lines = [question_line(question)]
    methods = ["rollout", "norm", "alti"]
    if model.task:
        lines += [
            f"lens = encoder.analysis.lens(trace, **question | dict(position={question.position}))",
            "print(lens.values)",
        ]
    if model.task or question.metric is not None:
        methods.append("integrated_gradients")
    return [
        *lines,
        f"methods = {methods}",
        "scores = {method: model.attribute(text, method=method, **question, **options) for method in methods}",
        "print(scores)",
    ]
