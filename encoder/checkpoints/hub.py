"""Finds a checkpoint's folder in the Hugging Face cache, or downloads it there."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import httpx
from tqdm import tqdm

from encoder.checkpoints import files, sentence_files
from encoder.checkpoints.vocabulary import TOKENIZER_FILES, has_tokenizer
from encoder.errors import InputError, quote, refuse
from encoder.progress import OnProgress

CONFIGS = ("config.json", files.ADAPTER_CONFIG)
# Their first models had ids with no owner, and many caches still hold them so.
FIRST_OWNERS = ("google-bert", "distilbert", "FacebookAI", "albert", "google-t5", "almanach")
ADDRESS = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/([^?#]+?)/*(?:[?#].*)?", re.IGNORECASE)
PAGE = re.compile(r"(.+?)/(?:tree|blob|resolve)/([^/]+)(?:/(.+))?")


def id_of(typed: str) -> str:
    """From an id, or from the address of a model's page or of one of its files."""
    if not (address := ADDRESS.fullmatch(typed.strip())):
        return typed.strip()
    if not (page := PAGE.fullmatch(address[1])):
        return address[1]
    hub_id, revision, file = page.groups()
    if revision != "main" or (file and ("/" in file or "." not in file)):
        raise refuse("hub_place", place=quote(f"{revision}/{file}" if file else revision), model=hub_id)
    return hub_id


def cached_folder(hub_id: str, with_weights: bool = True) -> Path | None:
    """The model's folder in the cache, if all that is needed is there. This never touches the network."""
    owner, _, name = hub_id.rpartition("/")
    other_ids = [name] if owner in FIRST_OWNERS else [] if owner else [f"{each}/{name}" for each in FIRST_OWNERS]
    for candidate in (hub_id, *other_ids):
        for config in CONFIGS:
            with suppress(errors.HFValidationError):
                found = huggingface_hub.try_to_load_from_cache(candidate, config)
                if isinstance(found, str) and is_whole(Path(found).parent, with_weights):
                    return Path(found).parent
    return None


def is_whole(folder: Path, with_weights: bool) -> bool:
    if not with_weights:
        return has_tokenizer(folder)
    if (folder / files.ADAPTER_CONFIG).exists():
        return any((folder / file).exists() for file in files.ADAPTER_FILES)
    weights = next((folder / file for file in files.MODEL_FILES if (folder / file).exists()), None)
    return bool(weights and all((folder / part).exists() for part in files.parts_of(weights)) and has_tokenizer(folder))


def download(
    hub_id: str, check_config: Callable[[Path], object], allow_pickles: bool, on_progress: OnProgress | None
) -> Path:
    """Fetches the config first, so that an unsupported or oversized model costs no download."""
    with refusals(hub_id):
        sizes = file_sizes(hub_id)
        if not (configs := [file for file in CONFIGS if file in sizes]):
            raise refuse("no_config", model=hub_id)
        for file in configs:
            folder = fetch(hub_id, file).parent
        check_config(folder)
        choices = files.ADAPTER_FILES if files.ADAPTER_CONFIG in sizes else files.MODEL_FILES
        weights = files.choose_weights(hub_id, sizes, choices, allow_pickles)
        for file in TOKENIZER_FILES:
            if file in sizes:
                fetch(hub_id, file)
        if sentence_files.MODULES in sizes:
            download_sentence_files(hub_id, folder)
        parts = files.parts_of(fetch(hub_id, weights)) if weights.endswith(".json") else [weights]
        progress = DownloadProgress(sum(sizes.get(part, 0) for part in parts), on_progress)
        for part in parts:
            files.check_allowed(hub_id, part, allow_pickles)
            progress.finish(fetch(hub_id, part, tqdm_class=progress.bar() if on_progress else None))
    return folder


def tokenizer_folder(hub_id: str) -> Path:
    """A folder with this model's tokenizer and config, whether or not it has the weights."""
    if folder := cached_folder(hub_id, with_weights=False):
        return folder
    with refusals(hub_id):
        present = file_sizes(hub_id)
        paths = [fetch(hub_id, file) for file in ("config.json", *TOKENIZER_FILES) if file in present]
    if not paths:
        raise refuse("no_tokenizer")
    return paths[0].parent


def download_sentence_files(hub_id: str, folder: Path) -> None:
    """Those that say how tokens become one vector. Another library may have cached the model without them.

    The cache also remembers which files do not exist, so the hub is asked about each only once.
    """

    def has(file: str) -> bool:
        known = huggingface_hub.try_to_load_from_cache(hub_id, file, revision=folder.name)
        if known is None:
            with suppress(errors.RemoteEntryNotFoundError):
                known = str(fetch(hub_id, file, revision=folder.name))
        return isinstance(known, str)

    with refusals(hub_id):
        if has(sentence_files.MODULES):
            for alternatives in sentence_files.wanted_files(folder):
                any(has(file) for file in alternatives)


def file_sizes(hub_id: str) -> dict[str, int]:
    info = huggingface_hub.model_info(hub_id, timeout=20, files_metadata=True)
    return {sibling.rfilename: sibling.size or 0 for sibling in info.siblings or []}


def fetch(hub_id: str, file: str, **options: Any) -> Path:
    return Path(huggingface_hub.hf_hub_download(hub_id, file, **options))


@contextmanager
def refusals(hub_id: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors.GatedRepoError as error:
        raise refuse("gated", model=hub_id) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise refuse("unknown_model", model=quote(hub_id)) from error
    except errors.HfHubHTTPError as error:
        raise refuse("hub_refused", model=hub_id, status=error.response.status_code) from error
    except (OSError, httpx.HTTPError) as error:
        raise refuse("download", model=hub_id, cause=type(error).__name__) from error


class DownloadProgress:
    """One count that only rises. The hub client has a bar for each file, and two for a file that comes through Xet."""

    def __init__(self, total: int, on_progress: OnProgress | None) -> None:
        self.total = total  # 0 where a mirror does not give the sizes
        self.on_progress = on_progress
        self.finished = 0
        self.done = 0

    def finish(self, file: Path) -> None:
        self.finished += file.stat().st_size
        self.report(self.finished, self.finished)

    def report(self, done: int, known_total: int) -> None:
        self.total = max(self.total, known_total)
        self.done = max(self.done, min(done, self.total))
        if self.on_progress:
            self.on_progress(self.done, self.total)

    def bar(self) -> Any:
        """The hub client reports only through a tqdm class."""
        report = self.report
        before = self.finished

        class Bar(tqdm):
            def __init__(self, *, total: int | None = None, initial: int = 0, **_: object) -> None:
                super().__init__(total=total, initial=initial, file=io.StringIO())

            def display(self, *_: object, **__: object) -> None:
                report(before + int(self.n), before + int(self.total or 0))

        return Bar
