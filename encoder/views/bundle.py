"""The page's own scripts and styles, joined so that one document can carry them."""

import base64
import re
import zlib
from functools import cache
from pathlib import Path

from plotly.offline import get_plotlyjs

from encoder.catalogue import ASSETS

WEB = ASSETS / "web"
# JavaScript's `import { a, b } from "./file.js";` and CSS's `@import url("file.css");`
IMPORT = re.compile(r'^(?:import \{[^}]*\} from |@import url\()"([^"]+)"\)?;\n', re.MULTILINE)


def bundle(name: str) -> str:
    """A script or a style sheet, after everything that it imports, and without the lines that import."""
    sources: dict[Path, str] = {}

    def add(file: Path) -> None:
        source = file.read_text(encoding="utf-8")
        for imported in IMPORT.findall(source):
            add(file.parent / imported)
        sources.setdefault(file, IMPORT.sub("", source))

    add(WEB / name)
    return "\n".join(sources.values())


@cache
def deflated_plotly() -> str:
    """Base64 of the wheel's own plotly.js, deflated, which takes two fifths of the room."""
    return base64.b64encode(zlib.compress(get_plotlyjs().encode())).decode()
