"""The supported families, by the `model_type` in their config."""

from encoder.checkpoints.families import albert, bert, distilbert, modernbert, mpnet, roberta

FAMILIES = {
    "bert": bert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.FAMILY,
    "mpnet": mpnet.FAMILY,
    "albert": albert.FAMILY,
    "modernbert": modernbert.FAMILY,
}
