"""What a sentence-transformers model says about its input and its scores."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from encoder.errors import quote, refuse


@dataclass(frozen=True)
class SentenceSettings:
    """The defaults are those of a model that says nothing."""

    prompts: Mapping[str, str] = field(default_factory=dict)  # each prefix, by its name
    default_prompt: str = ""  # the prefix that a text gets unless another is asked for
    pools_prompt: bool = True
    similarity: str = "cosine"
    activation: str | None = None  # what a cross-encoder does to its logit, as the name of a class in `torch.nn`
    is_cut: bool = False  # whether its own library would cut every text to the tokenizer's limit

    @property
    def ranking_prompts(self) -> tuple[str, str]:
        """The names of a query's prompt and a passage's, or blanks."""
        for_query, for_passage = (name if name in self.prompts else "" for name in ("query", "document"))
        return for_query, for_passage

    def prefix(self, prompt: object) -> str:
        """From the name of one of the prompts, or from the prefix itself."""
        if prompt is None:
            return self.default_prompt
        if not isinstance(prompt, str):
            raise refuse("not_text", value=quote(prompt))
        if prompt not in self.prompts and re.fullmatch(r"[A-Za-z_]+", prompt):  # it would run into the first word
            raise refuse("unknown_prompt", prompt=quote(prompt), prefix=quote(f"{prompt}: "), names=list(self.prompts))
        return self.prompts.get(prompt, prompt)
