"""A request as a short Python script that prints the numbers on the screen."""

from dataclasses import asdict

from encoder.config import Config
from encoder.service.host import TRAINED, Host
from encoder.service.state import Request, View

DEFAULTS = Request(model="").options()


def python_script(host: Host, request: Request, view: View, position: int | None) -> str:
    """Every value is written with `repr`, so that any sentence stays a string."""
    options = {name: repr(value) for name, value in request.options().items() if value != DEFAULTS[name]}
    if request.interventions:
        options["interventions"] = "[" + ", ".join(f"encoder.{item!r}" for item in request.interventions) + "]"
    shown = f"{view.layer}, {None if view.mean else view.head}, words={view.words}, special={not view.hide_special}"
    lines = [
        "import encoder",
        "",
        f"model = {model_expression(host, request)}",
        f"text = {request.text!r}",
        f"options = dict({', '.join(f'{name}={value}' for name, value in options.items())})",
        "trace = model.run(text, **options)",
        "print(trace)",
        "",
        f"head = encoder.analysis.attention_map(trace, {shown}, weighted={view.weighted})",
        "print(head.labels, head.weights, sep='\\n')",
        *tab_lines(view, position),
    ]
    return "\n".join(lines) + "\n"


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
                "for method in ['rollout', 'norm', 'alti'] + ['integrated_gradients'] * bool(model.task):",
                f"    print(method, model.attribute(text, {target!r}, method, position={position}, **options))",
            ]
        case "sweep":
            return [f"print(model.sweep(text, {target!r}, position={position}, **options))"]
        case "patch" if view.source.strip():
            return [f"print(model.patch({view.source!r}, text, position={position}, **options))"]
    return []
