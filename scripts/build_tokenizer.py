"""Rebuilds assets/tokenizer.json: `python scripts/build_tokenizer.py`.

English words come from the sample sentences. Common letters and characters of other scripts are a token each, and
anything else falls back to its bytes, so no text is unknown.
"""

import json
import unicodedata
from pathlib import Path

from encoder.catalogue import ASSETS
from encoder.checkpoints.vocabulary import train_tokenizer

# Latin, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Thai, punctuation, kana, full-width forms, emoticons.
BLOCKS = [
    (0x21, 0x17F),
    (0x370, 0x45F),
    (0x5D0, 0x6FF),
    (0x900, 0x97F),
    (0xE01, 0xE5B),
    (0x2010, 0x2027),
    (0x3001, 0x30FF),
    (0xFF01, 0xFF20),
    (0x1F600, 0x1F637),
]


def standard_characters(codec, last_row):
    """The everyday characters that a national standard lists from row 0xB0."""
    cells = (bytes([row, cell]) for row in range(0xB0, last_row + 1) for cell in range(0xA1, 0xFF))
    return [text for cell in cells if len(text := cell.decode(codec, "ignore")) == 1]


def build():
    letters = [chr(code) for first, last in BLOCKS for code in range(first, last + 1)]
    # By the fixed Unicode 3.2 table, so that every Python builds the same file.
    letters = [c for c in letters if unicodedata.ucd_3_2_0.category(c) != "Lu"]
    alphabet = letters + standard_characters("gb2312", 0xD7) + standard_characters("euc_kr", 0xC8)
    lines = (ASSETS / "samples" / "sentences.txt").read_text(encoding="utf-8").splitlines()
    spec = json.loads(train_tokenizer(lines, 9_700, alphabet).to_str())
    vocabulary = spec["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    spec["model"]["byte_fallback"] = True
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    Path(ASSETS / "tokenizer.json").write_text(build(), encoding="utf-8")
