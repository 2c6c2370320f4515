"""Public datasets that are not part of the project. A test that needs one skips where it is absent."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("DATASETS") or Path(__file__).parents[2] / "shared" / "data")


def needs(*names):
    missing = [name for name in names if not (FOLDER / name).exists()]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is absent; set $DATASETS to its folder")
