"""A request as a short Python script that prints the numbers on the screen."""

from dataclasses import asdict

from encoder.model.config import Config
from encoder.service.host import TRAINED, Host
from encoder.service.state import Request, Shared, View

DEFAULTS = Request(model="").options()


def python_script(host: Host, shared: Shared, position: int | None) -> str:
    """Every value is written with `repr`, so that any sentence stays a string."""
    request, view = shared.request, shared.view
    shown = f"{view.layer}, {None if view.mean else view.head}, words={view.words}, special={not view.hide_special}"
    lines = [
        "import encoder",
        "",
        f"model = {model_expression(host, request)}",
        f"text = {request.text!r}",
        f"options = dict({keywords(request)})",
        "trace = model.run(text, **options)",
        "print(trace)",
        "",
        f"head = encoder.analysis.attention_map(trace, {shown}, weighted={view.weighted})",
        "print(head.labels, head.weights, sep='\\n')",
        *tab_lines(view, position),
    ]
    if request.interventions:
        lines += [
            "plain = model.run(text, **options | {'interventions': []})",
            "print(plain, encoder.analysis.effect(plain, trace))",
        ]
    if (pinned := shared.pinned) and (view.tab, view.experiment) == ("experiment", "compare"):
        lines += [
            f"pinned_model = {model_expression(host, pinned)}",
            f"pinned = pinned_model.run({pinned.text!r}, {keywords(pinned)})",
            "print(pinned, encoder.analysis.compare(pinned, trace).ranking())",
        ]
    return "\n".join(lines) + "\n"


def keywords(request: Request) -> str:
    options = {name: repr(value) for name, value in request.options().items() if value != DEFAULTS[name]}
    if request.interventions:
        options["interventions"] = "[" + ", ".join(f"encoder.{item!r}" for item in request.interventions) + "]"
    return ", ".join(f"{name}={value}" for name, value in options.items())


def model_expression(host: Host, request: Request) -> str:
    dtype = str(host.shelf.dtype).removeprefix("torch.")
    extra = "" if dtype == "float32" else f", dtype={dtype!r}"
    if request.model.startswith(TRAINED):
        return 'encoder.load("model.zip")  # the download from the Train tab'
    if request.model != "tutorial":
        return f"encoder.load({request.model if host.public else host.shelf.source(request.model)!r}{extra})"
    config, usual = asdict(request.architecture.over(Config())), asdict(Config())
    changed = ", ".join(f"{name}={value!r}" for name, value in config.items() if value != usual[name])
    return f"encoder.build(encoder.Config({changed}), seed={request.seed}{extra})"


def tab_lines(view: View, position: int | None) -> list[str]:
    target = view.target.strip() or None
    match view.experiment if view.tab == "experiment" else view.tab:
        case "inside":
            name = view.stage if view.stage.startswith("embeddings.") else f"layers.{view.layer}.{view.stage}"
            return [f"print(trace[{'output' if view.stage == 'final' else name!r}])"]
        case "activations":
            return [f"print(trace.hidden[{view.layer + 1}], trace['layers.{view.layer}.feed_forward.activations'])"]
        case "explain":
            return [
                "if model.task:",
                f"    print(encoder.analysis.lens(trace, {target!r}, {position}).probability)",
                "for method in ['rollout', 'norm', 'alti'] + ['integrated_gradients'] * bool(model.task):",
                f"    print(method, model.attribute(text, {target!r}, method, position={position}, **options))",
            ]
        case "sweep":
            return [f"print(model.sweep(text, {target!r}, position={position}, **options))"]
        case "patch" if view.source.strip():
            return [f"print(model.patch({view.source!r}, text, position={position}, **options))"]
    return []
