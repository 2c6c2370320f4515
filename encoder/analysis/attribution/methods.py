"""Every attribution method behind one call."""

from dataclasses import replace

from torch import Tensor

from encoder.analysis.attribution.flow import LAYER_MAPS, flow_steps, read_flow
from encoder.analysis.attribution.gradients import STEPS, gradient_steps
from encoder.analysis.attribution.occlusion import occlusion_steps
from encoder.analysis.attribution.relevance import relevance
from encoder.errors import one_of, refuse
from encoder.progress import Progress, Steps, one_step
from encoder.runs.trace import Trace
from encoder.tasks.metrics import AnyMetric, check_not_both
from encoder.tasks.output import Wanted

METHODS = ("integrated_gradients", *LAYER_MAPS, "lrp", "occlusion")


def check_settings(method: str, steps: int, baseline: str | None, by: str) -> None:
    """A setting that a method has no use for is refused."""
    one_of("method", method, METHODS)
    if baseline is not None and method not in ("integrated_gradients", "occlusion"):
        raise refuse("method_setting", name="baseline", method=method, methods="integrated_gradients, occlusion")
    if by != "token" and method != "occlusion":
        raise refuse("method_setting", name="by", method=method, methods="occlusion")
    if steps != STEPS and method != "integrated_gradients":
        raise refuse("method_setting", name="steps", method=method, methods="integrated_gradients")


def attribution_steps(
    trace: Trace,
    method: str,
    target: Wanted | None = None,
    *,
    position: int | None = None,
    metric: AnyMetric | None = None,
    steps: int = STEPS,
    baseline: str | None = None,
    by: str = "token",
    batch_tokens: int | None = None,
) -> Steps[Tensor]:
    """[token]: each token's part in the metric."""
    check_settings(method, steps, baseline, by)
    check_not_both(metric, target=target, position=position)
    if method == "lrp":
        yield from one_step(relevance(trace, target, position=position, metric=metric).scores)
    elif method == "occlusion":
        yield from occlusion_steps(
            trace, target, position=position, metric=metric, by=by, baseline=baseline, batch_tokens=batch_tokens
        )
    elif method == "integrated_gradients":
        start = "pad" if baseline is None else baseline
        for step in gradient_steps(
            trace, target, position=position, metric=metric, steps=steps, baseline=start, batch_tokens=batch_tokens
        ):
            yield Progress(step.done, step.total, step.result.scores)
    else:
        if target is not None:
            trace.batch_output.target(target, position)  # a mistyped target is refused whatever the method
        for flow in flow_steps(trace, method):
            is_last = flow.done == flow.total  # reading a row may take a pass, so until then it is the mean row
            row = read_flow(trace, flow.result, position, metric=metric) if is_last else flow.result.mean(0)
            yield replace(flow, result=row)
