"""AttnLRP on `transformers`' own modules. Ours edits named values, and this changes torch's operations."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers.models.esm import modeling_esm

from tests import oracle


def halved(x):
    return x / 2 + (x / 2).detach()


def times_a_constant(x, y):
    return x * (y / x).detach().nan_to_num(0, 0, 0)


class Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if function.__name__ in ("matmul", "bmm") and all(each.requires_grad for each in arguments):
            return halved(result)
        if function in (functional.gelu, torch.tanh):
            return times_a_constant(arguments[0], result)
        return result


def fixed_deviation(module, inputs, _):
    x = inputs[0]
    if isinstance(module, torch.nn.LayerNorm):
        x = x - x.mean(-1, keepdim=True)
    eps = getattr(module, "eps", None) or module.variance_epsilon
    scaled = x / (x.square().mean(-1, keepdim=True) + eps).sqrt().detach()
    scaled = scaled * (1 + module.weight if type(module).__name__ == "Gemma3RMSNorm" else module.weight)
    return scaled if getattr(module, "bias", None) is None else scaled + module.bias


@contextmanager
def with_rules(model):
    with ExitStack() as stack:
        for name, module in model.named_modules():
            kind = type(module).__name__
            if kind.endswith("Norm"):
                stack.enter_context(module.register_forward_hook(fixed_deviation))
            elif kind.endswith("Activation"):
                stack.enter_context(module.register_forward_hook(lambda _, inputs, y: times_a_constant(inputs[0], y)))
            elif name.endswith(("mlp.Wo", "DenseReluDense.wo", "mlp.down_proj")):  # these follow a gate
                stack.enter_context(module.register_forward_pre_hook(lambda _, inputs: halved(inputs[0])))
        stack.enter_context(patch.object(modeling_esm, "gelu", functional.gelu))  # it spells the same function out
        with Rules():
            yield


@torch.enable_grad()
def relevance(model, trace, read, also_at=()):
    """Gradient times input: at the word embeddings, summed for each token, and at the inputs of these modules."""
    values = []

    def note_words(_module, _inputs, words):
        values.append(words.requires_grad_())

    with ExitStack() as stack:
        table = model.encoder.embed_tokens if model.config.model_type == "t5" else model.get_input_embeddings()
        stack.enter_context(table.register_forward_hook(note_words))
        for module in also_at:
            stack.enter_context(module.register_forward_pre_hook(lambda _, inputs: values.append(inputs[0])))
        with with_rules(model):
            output = model(**oracle.inputs(model, trace))
        gradients = torch.autograd.grad(read(output), values)
    words, *others = ((value * gradient)[0].detach() for value, gradient in zip(values, gradients, strict=True))
    return words.sum(-1), *others
