import base64
import contextlib
import random
import zlib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import encoder
from encoder.limits import LOCAL
from encoder.service.links import from_fragment, to_fragment
from encoder.service.state import Request, Shared
from tests import strategies

STATE = Shared(request=Request(model="tutorial", text="a cat", interventions=[encoder.Block([(1, 2)])]))
LINK = to_fragment(STATE, LOCAL)


@given(strategies.states(["tutorial", "some/model"]))
def test_state_to_link_to_state_is_the_identity(data):
    state = None
    with contextlib.suppress(encoder.InputError):  # a name with half a character in it
        state = Shared.parse(data)
    assume(state)
    assert from_fragment(to_fragment(state, LOCAL), LOCAL) == state


@given(st.integers(0, len(LINK) - 2))
def test_a_link_cut_short_gets_one_sentence(length):
    with pytest.raises(encoder.InputError, match="damaged or cut short"):
        from_fragment(LINK[:length], LOCAL)


@given(st.integers(0, len(LINK) - 1), st.characters())
def test_a_link_with_a_changed_character_never_opens_another_state(at, character):
    try:
        assert from_fragment(LINK[:at] + character + LINK[at + 1 :], LOCAL) == STATE
    except encoder.InputError as error:
        assert error.key in ("link_damaged", "version")


def test_a_newer_link_asks_for_an_update():
    with pytest.raises(encoder.InputError, match=r"version 3.*update"):
        from_fragment(LINK.replace("=2.", "=3."), LOCAL)


def test_an_oversized_link_is_refused_both_ways():
    swollen = "state=1." + base64.urlsafe_b64encode(zlib.compress(b" " * 30_000_000)).decode()
    for fragment in (LINK + "A" * LOCAL.link_characters, swollen):
        with pytest.raises(encoder.InputError, match="too large for a link"):
            from_fragment(fragment, LOCAL)
    with pytest.raises(encoder.InputError, match="too large for a link"):
        to_fragment(STATE.change({"request.text": random.Random(0).randbytes(50_000).hex()}), LOCAL)
