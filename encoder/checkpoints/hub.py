"""Finds a checkpoint in the Hugging Face cache, or downloads it there."""

import glob
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx
from tqdm import tqdm

from encoder.checkpoints import files, processor, sentence_files, tokenizer_files
from encoder.checkpoints.configs import stated_type
from encoder.checkpoints.families import FAMILIES
from encoder.checkpoints.families.clip import is_classifier
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.json_files import read_json
from encoder.errors import InputError, quote, refuse
from encoder.progress import OnProgress

CONFIGS = ("config.json", files.ADAPTER_CONFIG)
HOSTS = ("huggingface.co", "hf.co", "hf-mirror.com")
PAGE = re.compile(r"(.+?)/(tree|commit|blob|resolve|raw)/(refs/pr/\d+|[^/]+)/?(.*)")
REVISION = re.compile(r"(?!.*\.\.)\w[\w.+@=/-]{0,200}")
FIRST_ANSWER_SECONDS = 20
QUICK_ANSWER_SECONDS = 3  # for a model that can open without the answer


@dataclass(frozen=True)
class Repository:
    """A folder of a model's repository, at one revision."""

    id: str
    revision: str | None = None
    subfolder: str = ""

    def __post_init__(self) -> None:
        # The cache makes a path of the revision, so it must be a name that git would allow.
        if self.revision is not None and not (isinstance(self.revision, str) and REVISION.fullmatch(self.revision)):
            raise refuse("unknown_revision", model=self.id, revision=quote(self.revision))

    @classmethod
    def of(cls, typed: str, revision: str | None = None, subfolder: str = "") -> "Repository":
        """From an id, or from the address of a page or a file. Files come from `HF_ENDPOINT`, whatever its host."""
        hosts = "|".join(map(re.escape, [*HOSTS, urlsplit(constants.ENDPOINT).netloc]))
        address = re.fullmatch(rf"(?:https?://)?(?:www\.)?(?:{hosts})/([^?#]+?)/*(?:[?#].*)?", typed.strip(), re.I)
        if not (page := address and PAGE.fullmatch(address[1])):
            return cls(address[1] if address else typed.strip(), revision, subfolder)
        hub_id, view, its_revision, path = map(unquote, page.groups())
        its_folder = files.inner_path(path if view in ("tree", "commit") else path.rpartition("/")[0])
        if revision not in (None, its_revision) or (subfolder and its_folder not in ("", subfolder)):
            raise refuse("hub_place", place=quote(f"{its_revision}/{its_folder}"))
        return cls(hub_id, its_revision, subfolder or its_folder)

    @property
    def name(self) -> str:
        place = f"{self.id}/{self.subfolder}" if self.subfolder else self.id
        return place if self.revision in (None, "main") else f"{place}@{self.revision}"

    def cached(self) -> Path | None:
        """What the cache has of it. This never touches the network."""
        try:
            return self.snapshot([], local_files_only=True)
        except (errors.LocalEntryNotFoundError, errors.HFValidationError):
            return None

    def listing(self) -> dict[str, int] | None:
        """Its files' sizes. The cache knows them only if `snapshot_download` has fetched something."""
        try:
            tree = huggingface_hub.get_cached_repo_tree(self.id, revision=self.revision)
        except errors.CachedRepoTreeNotFoundError:
            return None
        start = f"{self.subfolder}/" if self.subfolder else ""
        return {file.path.removeprefix(start): file.size or 0 for file in tree if file.path.startswith(start)}

    def is_known_to_lack(self, name: str) -> bool:
        """Whether an earlier request for this file was told that there is none."""
        path = str(PurePosixPath(self.subfolder, name))
        return not isinstance(huggingface_hub.try_to_load_from_cache(self.id, path, revision=self.revision), str | None)

    def fetch(self, names: Iterable[str], progress_bar: Any = None) -> Path:
        """Those of these files that it has. A mirror may refuse a request for one that it lacks, so none is made."""
        listing = self.listing()
        wanted = [name for name in names if listing is None or name in listing]
        if not wanted and (folder := self.cached()):
            return folder
        return self.snapshot(wanted, tqdm_class=progress_bar or reporting_bar(lambda _: None))

    def snapshot(self, names: Iterable[str], **options: Any) -> Path:
        patterns = [glob.escape(str(PurePosixPath(self.subfolder, name))) for name in names]
        folder = huggingface_hub.snapshot_download(self.id, revision=self.revision, allow_patterns=patterns, **options)
        return Path(str(folder), self.subfolder)

    def at_commit_of(self, folder: Path) -> "Repository":
        """So that all files are of one commit, even if the branch moves meanwhile."""
        return replace(self, revision=folder.parts[-1 - len(PurePosixPath(self.subfolder).parts)])

    def ask(self, seconds: float) -> None:
        """One request with no retries, which fails quickly where the hub cannot be reached."""
        huggingface_hub.model_info(self.id, revision=self.revision, timeout=seconds)


def cached_model(repository: Repository) -> Path | None:
    """The model's folder in the cache, if its config, weights and tokenizer are all there."""
    if not (folder := repository.cached()):
        return None
    inner = sentence_files.encoder_folder(folder)
    present = repository.listing() or {path.name for path in folder.glob("*")}
    is_adapter = files.ADAPTER_CONFIG in present
    if is_adapter and not (files.has_weights(inner, files.ADAPTER_FILES) and (inner / files.ADAPTER_CONFIG).exists()):
        return None
    if is_adapter and not any(file in present for file in files.MODEL_FILES):
        return folder
    is_whole = (inner / "config.json").exists() and files.has_weights(inner, files.MODEL_FILES)
    return folder if is_whole and has_readers(repository, inner) else None


def has_readers(repository: Repository, folder: Path) -> bool:
    """Whether the cache has all that reads the model's input: its tokenizer, its picture processor, or both."""
    config, listing = read_json(folder / "config.json"), repository.listing()
    family = FAMILIES.get(str(stated_type(config)))
    if isinstance(family, PictureFamily):
        needs_no_tokenizer = not family.text_tower or is_classifier(config)
        if not processor.has_processor(folder) or needs_no_tokenizer:
            return processor.has_processor(folder)
    # Without its settings a vocabulary still reads, but a cased model's text would be put in lower case.
    settings = tokenizer_files.SETTINGS
    is_missing = settings in listing if listing is not None else not repository.is_known_to_lack(settings)
    return tokenizer_files.has_tokenizer(folder) and ((folder / settings).exists() or not is_missing)


def download_model(
    repository: Repository, check_config: Callable[[Path], object], allow_pickles: bool, on_progress: OnProgress | None
) -> Path:
    """Fetches the config first, so that an unsupported or oversized model costs no download."""
    with refusals(repository):
        repository.ask(FIRST_ANSWER_SECONDS)
        folder = repository.fetch([*CONFIGS, sentence_files.MODULES])
        pinned = repository.at_commit_of(folder)
        inner = sentence_files.encoder_folder(folder)
        encoder = replace(pinned, subfolder=files.inner_path(f"{pinned.subfolder}/{inner.relative_to(folder)}"))
        encoder.fetch(CONFIGS)
        sizes = encoder.listing() or {}
        if not any(file in sizes for file in CONFIGS):
            raise refuse("no_config", model=repository.name)
        check_config(inner)
        kinds: list[tuple[str, ...]] = [files.ADAPTER_FILES] if files.ADAPTER_CONFIG in sizes else []
        if not kinds or any(file in sizes for file in files.MODEL_FILES):
            kinds.append(files.MODEL_FILES)
        weights = [files.choose_weights(repository.name, sizes, choices, allow_pickles) for choices in kinds]
        fetch_tokenizer(encoder)
        fetch_sentence_files(pinned, allow_pickles)
        encoder.fetch(file for file in weights if file.endswith(".json"))
        parts = [part for file in weights for part in files.parts_of(inner / file)]
        for part in parts:
            files.check_allowed(repository.name, part, allow_pickles)
        total = sum(sizes.get(part, 0) for part in parts)
        report = on_progress or (lambda *_: None)
        encoder.fetch(parts, reporting_bar(lambda done: report(min(done, total), total)))
        report(total, total)
    return folder


def tokenizer_folder(repository: Repository, is_there: Callable[[Path], bool] = tokenizer_files.has_tokenizer) -> Path:
    """A folder with this model's tokenizer or processor and its config, whether or not it has the weights."""
    if (folder := repository.cached()) and is_there(folder):
        return folder
    with refusals(repository):
        repository.ask(FIRST_ANSWER_SECONDS)
        return fetch_tokenizer(repository)


def fetch_tokenizer(repository: Repository) -> Path:
    folder = repository.fetch(["config.json", *tokenizer_files.USUAL_FILES, *processor.FILES])
    return repository.fetch(tokenizer_files.files_of_its_class(folder))


def fetch_sentence_files(repository: Repository, allow_pickles: bool) -> None:
    folder = repository.fetch(["config.json", sentence_files.MODULES])  # the client complains if no name matches
    repository.fetch(sentence_files.wanted_files(folder, repository.listing() or {}, allow_pickles))


def complete_sentence_files(repository: Repository, folder: Path, allow_pickles: bool) -> bool:
    """`AutoModel` caches a model without the files that say how it embeds. Returns whether none can be missing now."""
    pinned = repository.at_commit_of(folder)
    listing = pinned.listing()
    if (folder / sentence_files.MODULES).exists():
        if all((folder / file).exists() for file in sentence_files.wanted_files(folder, listing, allow_pickles)):
            return True
    elif listing is not None and sentence_files.MODULES not in listing:
        return True
    try:
        with refusals(repository):
            repository.ask(QUICK_ANSWER_SECONDS)
            fetch_sentence_files(pinned, allow_pickles)
    except InputError:
        return False
    return True


@contextmanager
def refusals(repository: Repository) -> Iterator[None]:
    model = repository.name
    try:
        yield
    except InputError:
        raise
    except errors.GatedRepoError as error:
        raise refuse("gated", model=model) from error
    except errors.RevisionNotFoundError as error:
        raise refuse("unknown_revision", model=repository.id, revision=quote(repository.revision)) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise refuse("unknown_model", model=quote(repository.id)) from error
    except errors.HfHubHTTPError as error:
        raise refuse("hub_refused", model=model, status=error.response.status_code) from error
    except (OSError, httpx.HTTPError) as error:
        raise refuse("download", model=model, cause=type(error).__name__) from error
    except (RuntimeError, errors.XetDownloadError) as error:  # the Xet client raises nothing narrower
        raise refuse("download_xet", model=model, cause=quote(str(error))) from error


def reporting_bar(report: Callable[[int], object]) -> Any:
    """The hub client reports only through a tqdm class. Of its bars in bytes, the furthest counts."""
    furthest = 0

    class Bar(tqdm):
        monitor_interval = 0  # or tqdm would start a thread for each such class, which races with the downloads

        def __init__(self, *given: Any, total: int | None = None, unit: str = "it", **_: object) -> None:
            super().__init__(*given, total=total, unit=unit, file=io.StringIO())

        def display(self, *_: object, **__: object) -> None:
            nonlocal furthest
            if self.unit == "B" and self.n > furthest:
                report(furthest := int(self.n))

    return Bar
