"""Which models a visitor may ask for, each loaded once however many ask."""

import os
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from encoder.checkpoints import files, loading
from encoder.checkpoints.checkpoint import Device, DType, choose_device, choose_dtype
from encoder.errors import quote, refuse
from encoder.facade import Model, build, is_path
from encoder.limits import Limits
from encoder.model.config import Config
from encoder.service.cache import ByteCache
from encoder.service.state import Request
from encoder.service.worker import settle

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
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
)


def default_model() -> str:
    """BERT if it is at hand. Otherwise the tutorial's encoder, which needs no network."""
    return BERT if files.cached_folder(BERT) else loading.TUTORIAL


@dataclass
class Loading:
    future: Future[Model] = field(default_factory=Future)
    done: int = 0  # bytes of the file being downloaded
    total: int = 0

    def note(self, done: int, total: int) -> None:
        self.done, self.total = done, total


class Shelf:
    def __init__(
        self, listed: list[str], public: bool, device: Device, dtype: DType, limits: Limits, cache: ByteCache
    ) -> None:
        self.device, self.dtype, self.limits = choose_device(device), choose_dtype(dtype), limits
        self.public, self.cache = public, cache
        # Visitors know a folder by a short name only, and can name no path themselves.
        self.folders: dict[str, Path] = {}
        names = [self._name(source) for source in listed]
        offered = [*names, *(() if public else PRESETS)] or [BERT, CHINESE_BERT]
        self.offered = list(dict.fromkeys([*offered, loading.TUTORIAL]))
        self.default = names[0] if names else default_model()
        self._loading: dict[object, Loading] = {}
        self._lock = threading.Lock()

    def _name(self, source: str) -> str:
        if source == loading.TUTORIAL or not is_path(source):
            return source
        path = Path(os.path.expanduser(source)).resolve()
        name = f"local:{path.name}"
        while self.folders.setdefault(name, path) != path:
            name += "+"
        return name

    def source(self, name: str) -> str:
        return str(self.folders.get(name, name))

    def fetch(self, request: Request, timeout: float | None = None) -> Model | Loading:
        """The model, or its progress if it is not ready in time. A failure is reported once; asking again retries."""
        name = request.model
        if name not in self.offered and (self.public or name.startswith("local:")):
            raise refuse("not_offered", model=quote(name), offered=", ".join(self.offered))
        key = request.model_key
        with self._lock:
            if model := self.cache.get(key):
                return Model(model)
            if key not in self._loading:
                self._loading = {other: load for other, load in self._loading.items() if not load.future.done()}
                if len(self._loading) >= (
                    self.limits.requests_waiting if name == loading.TUTORIAL else self.limits.loads_at_once
                ):
                    raise refuse("busy")
                self._loading[key] = load = Loading()
                threading.Thread(target=settle, args=(lambda: self._load(key, load), load.future), daemon=True).start()
            load = self._loading[key]
        if not wait([load.future], timeout).done:
            return load
        with self._lock:
            if self._loading.get(key) is load:
                del self._loading[key]
        return load.future.result()

    def _load(self, key: str | tuple[Config, int], load: Loading) -> Model:
        where = self.device, self.dtype, self.limits
        if not isinstance(key, str):
            checkpoint = build(*key, self.device, self.dtype, limits=self.limits)._checkpoint
        elif key in self.folders:
            checkpoint = loading.open_path(self.folders[key], *where)
        else:
            checkpoint = loading.open_hub(key, *where, load.note)
        self.cache.put(key, checkpoint)
        return Model(checkpoint)
