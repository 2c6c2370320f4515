"""The supported families, by the `model_type` in their config."""

from encoder.checkpoints.families import (
    albert,
    bert,
    clip,
    deberta,
    dinov2,
    distilbert,
    electra,
    ernie,
    esm,
    eurobert,
    gemma,
    llama,
    modernbert,
    mpnet,
    qwen,
    roberta,
    rotary_bert,
    t5,
    vit,
)
from encoder.checkpoints.families.family import Family

FAMILIES: dict[str, Family] = {
    "bert": bert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.FAMILY,
    "camembert": roberta.FAMILY,
    "mpnet": mpnet.FAMILY,
    "albert": albert.FAMILY,
    "modernbert": modernbert.FAMILY,
    "deberta-v2": deberta.FAMILY,
    "electra": electra.FAMILY,
    "ernie": ernie.FAMILY,
    "t5": t5.FAMILY,
    "llama": llama.LLAMA,
    "mistral": llama.MISTRAL,
    "qwen2": qwen.QWEN2,
    "qwen3": qwen.QWEN3,
    "gemma3_text": gemma.FAMILY,
    "eurobert": eurobert.EUROBERT,
    "ultrabert": eurobert.ULTRABERT,
    "nomic_bert": rotary_bert.NOMIC,
    "gte": rotary_bert.GTE,
    "jina_embeddings_v3": rotary_bert.JINA,
    "esm": esm.FAMILY,
    "vit": vit.VIT,
    "deit": vit.DEIT,
    "dinov2": dinov2.FAMILY,
    "dinov2_with_registers": dinov2.WITH_REGISTERS,
    "siglip": clip.SIGLIP,
    "clip": clip.CLIP,
}


def type_of_class(name: str) -> str | None:
    """The `model_type` of one of the `transformers` classes, such as `XLMRobertaForMaskedLM`."""
    stem = name.partition("For")[0].removesuffix("Model").removesuffix("Encoder").lower()
    return next((kind for kind in FAMILIES if kind.replace("-", "").replace("_", "") == stem), None)
