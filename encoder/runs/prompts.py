"""The embeddings of the prompts that a picture is compared with. Each prompt goes through the text tower once."""

from collections.abc import Iterator

import torch
from torch import Tensor

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.runs.batch import batches_by_length
from encoder.runs.forward import computing, forward
from encoder.runs.options import Settings
from encoder.runs.plan import make_plan

KEPT_PROMPTS = 4_096


@computing()
def prompt_embeddings(tower: Checkpoint, prompts: tuple[str, ...]) -> Tensor:
    """[prompt, d]."""
    known = {} if tower.watch.is_on else tower.embedded  # an edited tower may have changed since
    found = {prompt: vector for prompt in prompts if (vector := known.get(prompt)) is not None}
    if new := [prompt for prompt in prompts if prompt not in found]:
        for places, batch in batches_by_length([make_plan(tower, Settings(prompt)) for prompt in new]):
            found |= dict(zip((new[at] for at in places), forward(batch).output.embedding(), strict=True))
        if len(known) > KEPT_PROMPTS:
            known.clear()
        known.update(found)
    return torch.stack([found[prompt] for prompt in prompts])


def embed_ahead(tower: Checkpoint, prompts: tuple[str, ...]) -> Iterator[None]:
    """Embeds the new prompts a pass at a time, or else the first picture would have to wait for them all."""
    new = [] if tower.watch.is_on else [prompt for prompt in prompts if prompt not in tower.embedded]
    for places, _ in batches_by_length([make_plan(tower, Settings(prompt)) for prompt in new]):
        prompt_embeddings(tower, tuple(new[at] for at in places))
        yield
