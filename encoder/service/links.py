"""A share link holds the whole state in its fragment: `#state=<version>.<base64 of deflated JSON>`."""

import base64
import json
import zlib

from encoder.errors import InputError, refuse
from encoder.limits import Limits
from encoder.service.state import Shared
from encoder.storage import check_version

PREFIX = "state="
VERSION = 1


def to_fragment(shared: Shared, limits: Limits) -> str:
    # Defaults are written out too, so that a link keeps its meaning if a default changes.
    content = json.dumps(shared.model_dump(), separators=(",", ":")).encode()
    fragment = f"{PREFIX}{VERSION}.{base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip('=')}"
    if len(fragment) > limits.link_characters or len(content) > limits.unpacked_link_bytes:
        raise refuse("link_size", limit=limits.link_characters)
    return fragment


def from_fragment(fragment: str, limits: Limits) -> Shared:
    if len(fragment) > limits.link_characters:
        raise refuse("link_size", limit=limits.link_characters)
    version, _, packed = fragment.removeprefix(PREFIX).partition(".")
    try:
        check_version(int(version), VERSION)
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(packed + "=="), limits.unpacked_link_bytes)
        if inflater.unconsumed_tail:
            raise refuse("link_size", limit=limits.link_characters)
        if not inflater.eof:  # cut short, so its checksum was never reached
            raise refuse("link_damaged")
        return Shared.parse(json.loads(content))
    except InputError:
        raise
    except (ValueError, zlib.error, RecursionError):
        raise refuse("link_damaged") from None
