"""Tiny random picture models, with `transformers` as their oracle."""

from typing import NamedTuple

import torch
import transformers
from PIL import Image

import encoder
from encoder.data import PICTURES
from tests import oracle

VIT = "google/vit-base-patch16-224"
SIGLIP = "google/siglip-base-patch16-224"
DINOV2 = ["facebook/dinov2-small", "facebook/dinov2-with-registers-small"]
CAT, COFFEE = PICTURES / "cat.jpg", PICTURES / "coffee.jpg"
PROMPTS = ["a cat", "the old dog sat on a mat", "a big house"]
SHAPES = ["circle", "pentagon", "square", "triangle"]
BODY = oracle.SIZES | {"image_size": 32, "patch_size": 8}
DINO = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 32, "image_size": 56, "patch_size": 8}
SQUASH = {"size": {"height": 32, "width": 32}}
CROP = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
TOWERS = {"vision_config": BODY, "text_config": oracle.SIZES | {"max_position_embeddings": 24}}
# By name: the class, its config, and its processor with that one's settings.
KINDS = {
    "vit": ("ViTForImageClassification", BODY, "ViT", SQUASH),
    "vit-bare": ("ViTModel", BODY | {"qkv_bias": False}, "ViT", SQUASH),
    "deit": ("DeiTForImageClassification", BODY, "DeiT", CROP | {"size": {"height": 36, "width": 36}}),
    "deit-distilled": ("DeiTForImageClassificationWithTeacher", BODY, "ViT", SQUASH),
    "dinov2": ("Dinov2Model", DINO, "Bit", CROP),
    "dinov2-swiglu": ("Dinov2ForImageClassification", DINO | {"use_swiglu_ffn": True}, "Bit", CROP),
    "dinov2-registers": ("Dinov2WithRegistersForImageClassification", DINO | {"num_register_tokens": 2}, "Bit", CROP),
    "siglip": ("SiglipModel", TOWERS, "Siglip", SQUASH),
    "siglip-classifier": ("SiglipForImageClassification", TOWERS, "Siglip", SQUASH),
    "clip": ("CLIPModel", TOWERS | {"projection_dim": 24}, "CLIP", CROP),
    "clip-classifier": ("CLIPForImageClassification", TOWERS, "CLIP", CROP),
}


class Both(NamedTuple):
    ours: encoder.Model
    theirs: torch.nn.Module
    processor: object
    tokenizer: object
    folder: object

    def options(self):
        return {"prompts": PROMPTS} if self.ours.takes_prompts else {}

    def pixels(self, picture):
        image = picture if isinstance(picture, Image.Image) else Image.open(picture)
        return self.processor(image, return_tensors="pt")["pixel_values"]

    def prompt_ids(self, prompts):
        length = self.theirs.config.text_config.max_position_embeddings
        is_siglip = self.theirs.config.model_type == "siglip"
        padding = {"padding": "max_length", "max_length": length} if is_siglip else {"padding": True}
        return self.tokenizer(prompts, return_tensors="pt", **padding)["input_ids"]

    def logits(self, pixels, prompts=PROMPTS):
        """[picture, label]."""
        if self.ours.takes_prompts:
            return self.theirs(pixel_values=pixels, input_ids=self.prompt_ids(prompts)).logits_per_image
        return self.theirs(pixel_values=pixels).logits


def save_tiny(folder, kind, **changed):
    name, settings, processor_name, processing = KINDS[kind]
    settings = settings | changed
    model_class, tokenizer = getattr(transformers, name), None
    if "text_config" in settings:
        size = oracle.save_tokenizer(folder, "bert")
        tokenizer = transformers.BertTokenizer.from_pretrained(folder)
        tokenizer.save_pretrained(folder)
        special = {"vocab_size": size, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
        settings = settings | {"text_config": settings["text_config"] | special}
    torch.manual_seed(0)
    config = model_class.config_class(id2label=dict(enumerate(SHAPES)), attn_implementation="eager", **settings)
    model = model_class(config).eval().requires_grad_(False)
    for key, weight in model.named_parameters():
        is_gain = ("norm" in key.lower() and key.endswith("weight")) or "lambda" in key or "logit_scale" in key
        weight.normal_(1 if is_gain else 0, 0.05 if "patch_embedding" in key else 0.2)
    processor = getattr(transformers, f"{processor_name}ImageProcessorPil")(**processing)
    for each in (model, processor):
        each.save_pretrained(folder)
    return Both(encoder.load(folder, "cpu"), model, processor, tokenizer, folder)


def real(name):
    ours = oracle.load_or_skip(name)
    folder = oracle.cached_folder(name)
    maker = transformers.AutoModelForImageClassification if name == VIT else transformers.AutoModel
    theirs = maker.from_pretrained(folder, attn_implementation="eager").eval().requires_grad_(False)
    kind = {VIT: "ViT", SIGLIP: "Siglip"}.get(name, "Bit")
    processor = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder) if name == SIGLIP else None
    return Both(ours, theirs, processor, tokenizer, folder)


def assert_parity(both, trace, picture, prompts=PROMPTS):
    """Within the bounds that hold for texts."""
    pixels = both.pixels(picture)
    body = getattr(both.theirs, "vision_model", both.theirs.base_model)
    expected = body(pixel_values=pixels, output_attentions=True, output_hidden_states=True)
    oracle.assert_close(trace.attention, torch.cat(expected.attentions), 1e-4 if len(trace.ids) <= 128 else 2e-4)
    for ours, theirs in zip(trace.hidden, expected.hidden_states, strict=True):
        oracle.assert_close(ours, theirs[0], 1e-4 * float(theirs.abs().max()))
    if both.ours.task:
        oracle.assert_close(trace.logits, both.logits(pixels, prompts)[0], 1e-3)
    else:
        last = expected.last_hidden_state[0]
        oracle.assert_close(trace.output, last, 1e-4 * float(last.abs().max()))
        assert trace.logits is None
