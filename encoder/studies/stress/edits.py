"""What a change did to a text, as stretches that were kept, taken out or put in."""

from difflib import SequenceMatcher
from re import findall

from encoder.analysis.blocks import Text
from encoder.studies.common.cells import SHOWN_CHARACTERS, shortened

CONTEXT_CHARACTERS = 60


def marked(before: str, after: str) -> list[str | Text]:
    """The changed text, with what was taken out and put in. A long unchanged stretch keeps only its ends."""
    if before.lower() == after.lower():  # every word differs, and the new text says it all
        return [shortened(after)]
    first, second = (
        findall(r"[A-Za-zÀ-ӿ0-9]+|.", text[: 10 * SHOWN_CHARACTERS].replace("\n", " ")) for text in (before, after)
    )
    stretches: list[str | Text] = []
    for how, start, end, new_start, new_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        old, new = "".join(first[start:end]), "".join(second[new_start:new_end])
        if how != "equal":
            stretches += [Text(text, kind) for text, kind in ((old, "del"), (new, "ins")) if text]
        elif len(old) > 3 * CONTEXT_CHARACTERS:
            stretches.append(f"{old[:CONTEXT_CHARACTERS]} … {old[-CONTEXT_CHARACTERS:]}")
        else:
            stretches.append(old)
    return stretches
