"""The pictures that a request can name: a sample, an upload, or a member of either kind of zip. Never another file."""

import json
from pathlib import Path

from encoder import data
from encoder.errors import one_of
from encoder.service.uploads import uploaded

SAMPLE = "sample:"
CREDITS: dict[str, dict[str, str]] = json.loads((data.PICTURES / "credits.json").read_text(encoding="utf-8"))
SAMPLE_SET = "shapes.zip"
FIRST, SECOND = (SAMPLE + name for name in list(CREDITS)[:2])


def is_upload(name: str) -> bool:
    return bool(name) and not name.startswith(SAMPLE)


def picture_file(name: str, member: str = "", entry: int = 0) -> Path | data.StoredPicture:
    if member:
        archive = data.SAMPLES / SAMPLE_SET if name == SAMPLE + SAMPLE_SET else uploaded(name)
        return data.StoredPicture.at(archive, member, entry)
    return uploaded(name) if is_upload(name) else data.PICTURES / one_of("sample", name.removeprefix(SAMPLE), CREDITS)


def name_for(file: Path) -> str:
    """The name by which a request finds this file."""
    return SAMPLE + file.name if file.parent in (data.SAMPLES, data.PICTURES) else str(file)
