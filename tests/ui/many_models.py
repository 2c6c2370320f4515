"""A server with tiny text, embedding and picture models, and where a mark lies, found without the page's help."""

import io
import re

import numpy as np
from PIL import Image

import encoder
from encoder.limits import LOCAL
from encoder.service import uploads
from encoder.service.host import Host
from encoder.ui.state import PageState
from tests.checkpoints.test_sentence_embeddings import Pooling, stack
from tests.pictures.oracle import save_tiny


def serve_many(tiny, tiny_picture_model, folder):
    """The host, and its models' names. `fine` crops the picture and has 8 by 8 patches, where `vit` has 4 by 4."""
    stack(tiny, Pooling(32)).save(str(folder / "embedding"), create_model_card=False)
    folders = {
        "bert": tiny().folder,
        "roberta": tiny("roberta").folder,
        "classifier": tiny("bert", "SequenceClassification").folder,
        "embedding": folder / "embedding",
        "vit": tiny_picture_model("vit").folder,
        "fine": save_tiny(folder / "fine", "dinov2", patch_size=4).folder,
        "clip": tiny_picture_model("clip").folder,
    }
    host = Host([str(each) for each in folders.values()], device="cpu")
    return host, dict(zip(folders, host.models.offered, strict=False))


def upload_ramp(visitor):
    """A picture whose red rises downwards and whose green rises to the right, so a patch's colour says where it lay."""
    y, x = np.meshgrid(np.linspace(0, 255, 120), np.linspace(0, 255, 160), indexing="ij")
    Image.fromarray(np.stack([y, x, x], -1).round().astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    path = uploads.keep("ramp.png", file.getvalue(), LOCAL)
    return visitor.send({"do": "upload", "kind": "picture", "value": str(path)})


def state_of(visitor):
    return PageState.parse(visitor.state)


def model_of(visitor):
    return visitor.host.model(state_of(visitor).request, visitor.name)


def region_at(visitor, position):
    """Top, left, bottom and right, in the ramp's colours. A leading token has none."""
    picture = model_of(visitor).plan(state_of(visitor).request.input).text.picture
    if position < picture.leading:
        return None
    patch = picture.patches()[position - picture.leading, :2].flatten(1)
    return (*patch.amin(1).tolist(), *patch.amax(1).tolist())


def word_at(visitor, position, is_shown=True):
    """The word of which this token is a piece, in the run on the screen or in the other one. None if it is of none."""
    model, state = model_of(visitor), state_of(visitor)
    request = state.request
    if model.readout.embeds_sentences and request.pair.strip():
        text = model.plan((request.text, request.pair)[state.view.side == is_shown]).text
    else:
        text = model.plan(request.text, pair=request.pair).text
    token = text.tokens[position]
    words = re.finditer(r"\S+", text.sentences[token.sentence])
    inside = [word[0] for word in words if word.start() < token.span[1] and token.span[0] < word.end()]
    return None if token.special or not inside else inside[0].replace("<mask>", "[MASK]")


def painted(visitor, field="interventions"):
    """The positions that the paint points at."""
    items = encoder.Interventions(visitor.state["request"][field])
    return sorted({position for item in items for position in item.tokens_marked})
