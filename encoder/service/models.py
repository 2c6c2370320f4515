"""Which models a visitor may ask for, each loaded once however many ask."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import encoder
from encoder import Config, Limits, Model
from encoder.errors import quote, refuse
from encoder.service.cache import ENTRY_BYTES, ByteCache
from encoder.service.state import TUTORIAL, Request
from encoder.service.worker import run_into
from encoder.storage import is_path

ModelKey = str | tuple[Config, int]  # a checkpoint's name, or a tutorial encoder's config and seed
SHARED = "notebook:"  # the prefix in the name of a model that was passed in as an object, as from a notebook
TEXT_TOWER = "#text"  # after the name of a model that has one
BERT = "google-bert/bert-base-uncased"
CHINESE_BERT = "google-bert/bert-base-chinese"
PRESETS = (
    BERT,
    CHINESE_BERT,
    "google/bert_uncased_L-2_H-128_A-2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
    "distilbert/distilbert-base-cased-distilled-squad",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-t5/t5-small",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "facebook/dinov2-with-registers-small",
    "google/siglip-base-patch16-224",
)


def default_model() -> str:
    """BERT if it is in the cache. Otherwise the tutorial's encoder, which needs no network."""
    return BERT if encoder.is_cached(BERT) else TUTORIAL


def text_tower_of(open_whole: Callable[..., Model], device: str) -> Model:
    return open_whole(device=device).text_tower


@dataclass
class Loading:
    key: ModelKey
    future: Future[Model] = field(default_factory=Future)
    done: int = 0  # bytes of the file being downloaded
    total: int = 0
    visitor: str = ""  # who asked first

    def note(self, done: int, total: int) -> None:
        self.done = done
        self.total = total


class ModelStore:
    def __init__(
        self, listed: list[str], public: bool, device: str, dtype: str | None, limits: Limits, cache: ByteCache
    ) -> None:
        self.public = public
        self.device = device
        self.dtype = dtype
        self.limits = limits
        self.cache = cache
        # Visitors can ask for any number of tutorial encoders, which must not push the checkpoints out.
        self.built = ByteCache(limits.built_cache_bytes, cache.on_evict, seconds=limits.built_seconds)
        self.failures = ByteCache(limits.requests_waiting * ENTRY_BYTES, seconds=limits.failed_load_seconds)
        # Visitors know a folder by a short name only, and can name no path themselves.
        self.folders: dict[str, Path] = {}
        self.tokenizers: dict[str, str] = {}  # by model, a tokenizer to use in place of its own
        names = [self._name(source) for source in listed]
        offered = (names or [BERT, CHINESE_BERT]) if public else [*names, *PRESETS]
        self.offered = list(dict.fromkeys([*offered, TUTORIAL]))
        self.default = names[0] if names else default_model()
        self._shared: dict[str, Model] = {}
        self._versions: Counter[str] = Counter()
        self._loading: dict[ModelKey, Loading] = {}
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(limits.loads_at_once)

    def _name(self, source: str) -> str:
        if source == TUTORIAL or not is_path(source):
            return source
        path = Path(os.path.expanduser(source)).resolve()
        name = f"local:{path.name}"
        while self.folders.setdefault(name, path) != path:
            name += "+"
        return name

    def share(self, model: Model) -> str:
        """Offers this object, not a copy, as the default. No name is used twice, as results are kept by name."""
        name = next((name for name, known in self._shared.items() if known is model), None)
        if name is None:
            name = SHARED + model.name.strip("/ ")[-200:]
            self._versions[name] += 1
            if self._versions[name] > 1:
                name += f" ({self._versions[name]})"
            self._shared[name] = model
            self.offered = [name, *self.offered]
        self.default = name
        return name

    def withdraw(self, name: str) -> None:
        del self._shared[name]
        self.offered = [other for other in self.offered if other != name]
        if self.default == name:
            self.default = self.offered[0]

    def shared_model(self, name: str) -> Model:
        if (model := self._shared.get(name)) is None:
            raise refuse("explore_closed", model=quote(name))
        return model

    def source(self, name: str) -> str:
        return str(self.folders.get(name, name))

    def listed_as(self, typed: str) -> str:
        """A folder that the server was started with may be called by its own name or, by a local user, its path."""
        spellings = {
            each: name
            for name, path in self.folders.items()
            for each in (path.name, *(() if self.public else [str(path)]))
        }
        return spellings.get(typed.rstrip("/"), typed)

    def allows(self, name: str) -> bool:
        return name.removesuffix(TEXT_TOWER) in self.offered or not (self.public or name.startswith("local:"))

    def fetch(self, request: Request, timeout: float | None = None, visitor: str = "") -> Model | Loading:
        """The model, or its progress if it is not ready in time. A failure is reported once; asking again retries."""
        name = request.model
        if name.endswith(TEXT_TOWER):
            whole = self.fetch(Request(model=name.partition(TEXT_TOWER)[0]), timeout, visitor)
            return whole if isinstance(whole, Loading) else whole.text_tower
        if not self.allows(name):
            raise refuse("not_offered", model=quote(name), offered=", ".join(self.offered))
        if name.startswith(SHARED):
            return self.shared_model(name)
        key = request.model_key
        with self._lock:
            if model := self._cache_for(key).get(key):
                return model
            load = self._loading.get(key) or self.failures.get(key) or self._earlier_build(key, visitor)
            load = load or self._start_loading(key, visitor)
        if not wait([load.future], timeout).done:
            return load
        if load.key != key:
            return self.fetch(request, timeout, visitor)
        self.failures.discard(lambda failed: failed == key)
        return load.future.result()

    def opener(self, key: ModelKey) -> Callable[..., Model]:
        """A function that makes this model on the `device=` that it is given. It can be sent to another process."""
        if not isinstance(key, str):
            return partial(encoder.build, *key, dtype=self.dtype, limits=self.limits)
        if key.endswith(TEXT_TOWER):
            return partial(text_tower_of, self.opener(key.removesuffix(TEXT_TOWER)))
        return partial(
            encoder.load,
            self.folders.get(key, key),
            dtype=self.dtype,
            tokenizer=self.tokenizers.get(key),
            limits=self.limits,
            allow_paths=key in self.folders or key in self.tokenizers,
            allow_pickles=not self.public,
        )

    def _cache_for(self, key: ModelKey) -> ByteCache:
        return self.cache if isinstance(key, str) else self.built

    def _earlier_build(self, key: ModelKey, visitor: str) -> Loading | None:
        """A visitor's tutorial encoders are built one at a time, so that they cannot fill the queue of loads."""
        builds = (load for load in self._loading.values() if load.visitor == visitor and not isinstance(load.key, str))
        return next(builds, None) if visitor and not isinstance(key, str) else None

    def _start_loading(self, key: ModelKey, visitor: str) -> Loading:
        if len(self._loading) >= self.limits.requests_waiting:
            raise refuse("busy")
        self._loading[key] = load = Loading(key, visitor=visitor)
        threading.Thread(target=run_into, args=(load.future, lambda: self._load(key, load)), daemon=True).start()
        return load

    def _load(self, key: ModelKey, load: Loading) -> Model:
        progress = {"on_progress": load.note} if isinstance(key, str) else {}
        try:
            with self._turns:
                model = self.opener(key)(device=self.device, **progress)
                owner = "" if isinstance(key, str) else load.visitor  # a checkpoint counts against nobody's share
                self._cache_for(key).put(key, model, owner)
            return model
        except Exception:
            self.failures.put(key, load)  # for the visitor who asks next how the load is going
            raise
        finally:
            with self._lock:
                del self._loading[key]
