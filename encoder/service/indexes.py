"""The indexes in which contexts are looked up. Each is made once, by all the visitors who ask for it together."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from encoder import Contexts, InputError, Limits, Model
from encoder.aside import aside
from encoder.errors import refuse
from encoder.progress import Progress, Steps
from encoder.service.cache import ByteCache
from encoder.service.models import weights_stamp
from encoder.service.state import TRAINED, TUTORIAL, Request, Source
from encoder.service.work import STARTING

COMMON_SHARE = 2 / 3  # of the cache, for the built-in texts of the server's own models


@dataclass(frozen=True)
class IndexKey:
    """The weights and the text. Interventions are no part of it, as a text is always indexed by the plain model."""

    model_key: Hashable
    weights: int
    text: str  # the name of a built-in text, or of a table
    source: str  # how that table is read; it is blank for a built-in text
    is_common: bool

    @classmethod
    def of(cls, request: Request, model: Model, text: str, source: Source | None = None) -> "IndexKey":
        is_servers = request.model != TUTORIAL and not request.model.startswith(TRAINED)
        reading = source.model_dump_json(include={"header", "text", "sheet", "encoding"}) if source else ""
        return cls(request.model_key, weights_stamp(model), text, reading, is_servers and source is None)


@dataclass
class Indexing:
    """An index in the making. Any visitor's job may take its next step, so a job that is stopped loses nothing."""

    steps: Steps[Any]
    progress: Progress[Any] = STARTING
    is_done: bool = False
    error: InputError | None = None

    @property
    def nbytes(self) -> int:
        return self.progress.result.nbytes if self.progress.result else 0

    def advance(self) -> None:
        try:
            self.progress = next(self.steps)
        except StopIteration:
            self.is_done = True
        except Exception as error:
            self.error = error.without_traceback() if isinstance(error, InputError) else refuse("index_dropped")
            raise


class Indexes:
    """The built-in texts are kept apart and never expire, so that visitors' tables do not push them out."""

    def __init__(self, limits: Limits) -> None:
        self.common = ByteCache(int(limits.contexts_cache_bytes * COMMON_SHARE))
        self.own = ByteCache(limits.contexts_cache_bytes - self.common.limit, seconds=limits.result_seconds)

    def finished(self, key: IndexKey) -> Contexts | None:
        found = self._cache(key).get(key)
        return found.progress.result if found and found.is_done else None

    def steps(self, model: Model, key: IndexKey, file: Path, keywords: dict[str, Any]) -> Steps[None]:
        """A job's work, on the compute thread. Its steps hold no result, so only this cache keeps an index alive."""
        cache = self._cache(key)
        if (indexing := cache.get(key)) is None:
            cache.put(key, indexing := Indexing(read_and_index(partial(model.contexts_steps, file, **keywords))))
        while not indexing.is_done:
            if cache.peek(key) is not indexing:
                raise indexing.error or refuse("index_dropped")
            try:
                indexing.advance()
            except Exception:
                cache.discard(lambda each: each == key)
                raise
            cache.put(key, indexing)  # it has grown
            yield Progress(indexing.progress.done, indexing.progress.total, None)

    def forget_model(self, model_key: Hashable) -> None:
        for cache in (self.common, self.own):
            cache.discard(lambda key: key.model_key == model_key)

    def clear(self) -> None:
        self.common.clear()
        self.own.clear()

    def _cache(self, key: IndexKey) -> ByteCache:
        return self.common if key.is_common else self.own


def read_and_index(begin: Callable[[], Steps[Contexts]]) -> Steps[Any]:
    steps = yield from aside(begin, STARTING)
    yield from steps
