"""Which of the user's prompts describes the picture? The prompts' embeddings are the rows of the head."""

from collections.abc import Callable, Sequence
from functools import cached_property

from torch import Tensor, nn
from torch.nn.functional import normalize

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.checkpoints.tokenizer import Encoded
from encoder.data.examples import Dataset
from encoder.errors import InputError, refuse
from encoder.model.network import Head
from encoder.model.pooling import UnitLength
from encoder.tasks.readouts.classifier import Classification, Classifier
from encoder.tasks.scoring import Scoring

NEUTRAL = "a photo"  # a rival for every prompt, so that even a lone one has something to lead
Embed = Callable[[tuple[str, ...]], Tensor]


class ZeroShot(Classifier):
    task = "zero-shot"
    explains_lead = True

    def __init__(
        self,
        checkpoint: Checkpoint,
        dimensions: int | None = None,
        prompts: tuple[str, ...] = (),
        embed: Embed | None = None,
    ) -> None:
        super().__init__(checkpoint, dimensions)
        self.prompts = prompts
        self.embed = embed

    @property
    def labels(self) -> tuple[str, ...]:
        return self.prompts

    @property
    def gives_embedding(self) -> bool:
        return not self.checkpoint.no_embedding

    @cached_property
    def head(self) -> Head:
        return self._head_of(self.prompts)

    def _head_of(self, prompts: tuple[str, ...]) -> Head:
        """A logit is the scaled cosine, plus any bias."""
        scale = self.checkpoint.network.cosine_scale
        if not (prompts and self.embed and scale):
            raise self.nothing_to_predict()
        rows = normalize(self.embed(prompts)[:, : self.dimensions]) * scale.log_scale.exp()
        output = nn.Linear(rows.size(1), len(rows), device="meta")
        output.weight = nn.Parameter(rows.detach(), requires_grad=False)
        output.bias = nn.Parameter(scale.bias.detach().to(rows).expand(len(rows)), requires_grad=False)
        return Head(output, norm=UnitLength())

    def further_rivals(self, states: Tensor, counted: Tensor) -> Tensor:
        return self._head_of((NEUTRAL,))(self.embedding(states, counted))

    def head_input(self, states: Tensor, counted: Tensor, positions: Sequence[int]) -> Tensor:
        return self.embedding(states, counted)

    def only_token(self, position: int) -> int | None:
        return 0 if self.pooling == "first" else None

    def predicted_positions(self, text: Encoded) -> Sequence[int | None]:
        return [None] if self.prompts else []

    def predicts(self, text: Encoded, position: int | None = None) -> bool:
        return bool(self.prompts)

    @property
    def has_logits(self) -> bool:
        return bool(self.prompts)

    def nothing_to_predict(self) -> InputError:
        return refuse("no_prompts", model=self.checkpoint.name)

    def scoring(self, dataset: Dataset | None = None) -> Scoring:
        return Classification(self.prompts)
