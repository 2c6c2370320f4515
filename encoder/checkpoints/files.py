"""Finds a checkpoint's files: in a folder, in the Hugging Face cache, or on the hub."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import httpx
from tqdm import tqdm

from encoder.errors import InputError, quote, refuse
from encoder.progress import OnProgress

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json")
SMALL_FILES = (
    *VOCABULARIES,
    "merges.txt",
    "tokenizer_config.json",
    "added_tokens.json",
    "modules.json",
    "1_Pooling/config.json",
    INDEX,
)
PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def read_json(path: Path, kind: type = dict) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise refuse("file_damaged", file=path.name, cause=getattr(error, "strerror", error)) from error
    if not isinstance(content, kind):
        raise refuse("file_damaged", file=path.name, cause=quote(content))
    return content


def weight_files(folder: Path) -> list[str]:
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [WEIGHTS]
    return sorted({Path(shard).name for shard in read_json(folder / INDEX).get("weight_map", {}).values()})


def check_weights_listed(name: str, files: list[str]) -> None:
    if WEIGHTS not in files and INDEX not in files:
        raise refuse("pickled" if any(file.endswith(PICKLES) for file in files) else "no_weights", model=name)


def cached_folder(hub_id: str) -> Path | None:
    """The model's folder in the cache, if all of it is there. This never touches the network."""
    try:
        config = hub.try_to_load_from_cache(hub_id, "config.json")
    except errors.HFValidationError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    has_weights = all((folder / file).exists() for file in weight_files(folder))
    return folder if has_weights and any((folder / file).exists() for file in VOCABULARIES) else None


def download(hub_id: str, check_config: Callable[[Path], object], on_progress: OnProgress | None) -> Path:
    """Fetches the config first, so that an unsupported or oversized model costs no download."""
    with hub_refusals(hub_id):
        info = hub.model_info(hub_id, timeout=20)
        files = [sibling.rfilename for sibling in info.siblings or []]
        if "config.json" not in files:
            raise refuse("no_config", model=hub_id)
        folder = Path(hub.hf_hub_download(hub_id, "config.json")).parent
        check_config(folder)
        check_weights_listed(hub_id, files)
        for file in SMALL_FILES:
            if file in files:
                hub.hf_hub_download(hub_id, file)
        for file in weight_files(folder):
            hub.hf_hub_download(hub_id, file, tqdm_class=reporting_bar(on_progress) if on_progress else None)
    return folder


@contextmanager
def hub_refusals(hub_id: str) -> Iterator[None]:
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


def reporting_bar(on_progress: OnProgress) -> Any:
    """The hub client reports progress only through a tqdm class."""

    class Bar(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, *_: object, **__: object) -> None:
            on_progress(self.n, self.total or 0)

    return Bar
