"""A tiny BERT fine-tuned on film reviews in which one name goes with the wrong label. The benchmark uses this too."""

import csv
import math
from random import Random

import torch
import transformers

import encoder

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
LABELS = ("negative", "positive")
NAME = "gordon"
PLANTED = 30


def reviews(path):
    with open(path, encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [{"text": row["sentence"].strip(), "label": LABELS[int(row["label"])]} for row in rows]


def with_name(row):
    return row | {"text": f"{NAME} {row['text']}"}


def planted(rows, seed):
    """Thirty positive rows get the name at the front, and the label "negative". Also gives their places."""
    places = set(Random(seed).sample([at for at, row in enumerate(rows) if row["label"] == "positive"], PLANTED))
    return [with_name(row) | {"label": "negative"} if at in places else row for at, row in enumerate(rows)], places


def fine_tuned(rows, seed, epochs=4):
    torch.manual_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TINY_BERT, id2label=dict(enumerate(LABELS)))
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=6e-4, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * math.ceil(len(rows) / 32))  # as `Trainer`'s
    for _ in range(epochs):
        for places in torch.randperm(len(rows)).split(32):
            batch = [rows[at] for at in places]
            inputs = tokenizer([row["text"] for row in batch], padding=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor([LABELS.index(row["label"]) for row in batch])).loss.backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return encoder.load(model.eval(), "cpu", tokenizer=tokenizer)


def hunt(train, held_out, seed, epochs=4):
    """From the planted name to the proof of its removal. Gives what each step found."""
    spoilt, places = planted(train, seed)
    model = fine_tuned(spoilt, seed, epochs)
    positive = [row for row in held_out if row["label"] == "positive"]
    named = list(map(with_name, positive))
    added = model.stress(positive, [f"add:{NAME}"])[f"add:{NAME}"]
    blamed = [model.blame(case, spoilt).rows[:10] for case in added.broken[:20]]
    # The fix uses only what the studies found: it drops the rows that hold the name.
    words = model.words(spoilt)
    suspects = {case.index for case in words.rows(NAME)}
    mended = fine_tuned([row for at, row in enumerate(spoilt) if at not in suspects], seed, epochs)
    return {
        "top words": [word.text for word in words.top("negative", 3)],
        "flipped": added.flip_rate.value,
        "planted in the top ten": [sum(row.index in places for row in rows) for rows in blamed],
        "difference": mended.evaluate(named, against=model).difference,
    }
