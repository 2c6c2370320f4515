"""A cache bounded in bytes and in time. When it is full, whoever holds more than their share loses entries first."""

import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from encoder.limits import SHARES

ENTRY_BYTES = 50_000  # for the key and the small objects around a value
LONGEST_WAIT_SECONDS = 10  # between two searches for expired entries


def weigh(value: object) -> int:
    """Roughly how many bytes a value keeps alive."""
    if hasattr(value, "nbytes"):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(weigh, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(weigh, value))
    return weigh(vars(value)) if hasattr(value, "__dict__") else sys.getsizeof(value)


@dataclass
class Entry:
    value: Any
    size: int
    last_used: float
    owner: str


def nobody(_: object) -> str:
    return ""


class ByteCache:
    def __init__(
        self,
        limit: int,
        on_evict: Callable[[Any], object] = lambda key: None,
        *,
        seconds: float | None = None,
        owner_of: Callable[[Any], str] = nobody,
    ) -> None:
        """An entry that nobody has asked for in `seconds` is evicted, even if the cache is never called again."""
        self.seconds = seconds
        self.limit = limit
        self.on_evict = on_evict
        self.owner_of = owner_of
        self.used = 0
        self._held: Counter[str] = Counter()  # bytes, by owner
        # The least recently used comes first. An `OrderedDict` would hash every key again to list them.
        self._entries: dict[Hashable, Entry] = {}
        self._lock = threading.Lock()
        if seconds is not None:
            arguments = weakref.WeakMethod(self.expire), min(seconds, LONGEST_WAIT_SECONDS)
            threading.Thread(target=repeat, args=arguments, name="encoder-expiry", daemon=True).start()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if (entry := self._entries.pop(key, None)) is None:
                return None
            self._entries[key] = entry
            entry.last_used = time.monotonic()
            return entry.value

    def peek(self, key: Hashable) -> Any:
        """The value, as `get` gives it, without counting that as a use."""
        with self._lock:
            return entry.value if (entry := self._entries.get(key)) else None

    def put(self, key: Hashable, value: object, owner: str = "") -> None:
        """Put a value again when it has grown. The newest entry always stays, since other limits bound its size."""
        size = ENTRY_BYTES + weigh(value)
        with self._lock:
            if key in self._entries:
                self._remove(key)
            self._entries[key] = entry = Entry(value, size, time.monotonic(), owner or self.owner_of(key))
            self.used += size
            self._held[entry.owner] += size
        self._evict(self._to_make_room)

    def expire(self) -> None:
        self._evict(self._expired)

    def discard(self, is_unwanted: Callable[[Any], bool], owner: str | None = None) -> None:
        """Removes the entries whose keys are unwanted. With an owner, it leaves those of all others."""
        with self._lock:
            theirs = (key for key, entry in self._entries.items() if owner in (None, entry.owner))
            for key in list(filter(is_unwanted, theirs)):
                self._remove(key)

    def stored(self) -> list[Any]:
        with self._lock:
            return list(self._entries)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._held.clear()
            self.used = 0

    def _expired(self) -> Hashable | None:
        if self.seconds is None or not self._entries:
            return None
        key, oldest = next(iter(self._entries.items()))
        return key if oldest.last_used < time.monotonic() - self.seconds else None

    def _to_make_room(self) -> Hashable | None:
        """The least recently used entry of the owner who is furthest past their share, or else of anybody."""
        if self.used <= self.limit or len(self._entries) < 2:
            return None
        greediest, held = max(self._held.items(), key=lambda each: each[1])
        excess = max(0, held - self.limit // SHARES)
        older = islice(self._entries.items(), len(self._entries) - 1)
        theirs = (key for key, entry in older if entry.owner == greediest and excess)
        # If all that they hold is the newest entry, which must stay, the others make room for their share only.
        oldest = next(iter(self._entries)) if self.used - excess > self.limit else None
        return next(theirs, oldest)

    def _evict(self, next_to_go: Callable[[], Hashable | None]) -> None:
        evicted = []
        with self._lock:
            while (key := next_to_go()) is not None:
                self._remove(key)
                evicted.append(key)
        for key in evicted:
            self.on_evict(key)

    def _remove(self, key: Hashable) -> None:
        entry = self._entries.pop(key)
        self.used -= entry.size
        self._held[entry.owner] -= entry.size
        if not self._held[entry.owner]:
            del self._held[entry.owner]


def repeat(reference: "weakref.WeakMethod[Callable[[], None]]", seconds: float) -> None:
    """Calls a method now and then, for as long as something else keeps its object alive."""
    while method := reference():
        method()
        del method
        time.sleep(seconds)
