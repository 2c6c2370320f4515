"""`python run_lxt.py CASES` prints the relevance that the authors' `lxt` gives one logit, a JSON line per case.

CASES is a JSON list of `[folder, class, ids, index]`.
It runs in a process of its own, since `lxt` needs `transformers` 4 and patches torch.
"""

import json
import sys
from unittest.mock import MagicMock

import torch

sys.modules["kernels"] = None  # an optional package of `transformers`, too new for version 4
sys.modules["lxt.efficient.models.vit_torch"] = sys.modules["lxt.efficient.zennit_patches"] = MagicMock()  # for images
from lxt.efficient import monkey_patch  # noqa: E402
from transformers.models.bert import modeling_bert  # noqa: E402

monkey_patch(modeling_bert)
for folder, kind, ids, index in json.loads(sys.argv[1]):
    model = getattr(modeling_bert, kind).from_pretrained(folder, attn_implementation="eager")
    words = model.eval().requires_grad_(False).get_input_embeddings()(torch.tensor([ids])).requires_grad_()
    model(inputs_embeds=words).logits[0][tuple(index)].backward()
    print(json.dumps((words * words.grad).sum(-1)[0].tolist()))
