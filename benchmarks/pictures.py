"""Pictures: `python -m benchmarks.pictures FOLDER [speed|faithfulness|halves|accuracy ...]`.

The folder holds `clothes/`, which has a folder of photographs for each class.
"""

import statistics
import sys
from functools import cache, partial
from itertools import count
from pathlib import Path

import torch
from PIL import Image, ImageOps

import encoder
from benchmarks.common import describe_machine, interleaved, quiet_transformers, verdict
from encoder.service.host import Host
from tests.pages import Visitor
from tests.pictures.oracle import CAT, COFFEE, SIGLIP, VIT, real

SHARES = (0.1, 0.3, 0.5)
METHODS = ("gamma_lrp", "gradient_rollout", "attention")


@cache
def both_of(name):
    return real(name)


def photographs(folder):
    return sorted((folder / "clothes").glob("*/*"))


def options_for(model, folder):
    classes = sorted({file.parent.name for file in photographs(folder)})
    return {"prompts": [f"a photo of a {name}" for name in classes]} if model.takes_prompts else {}


def speed(folder):
    vit, image = both_of(VIT), Image.open(CAT).convert("RGB")

    @torch.no_grad()
    def eager():
        vit.theirs(vit.pixels(image), output_attentions=True, output_hidden_states=True)

    ours, theirs = interleaved(15, lambda: vit.ours.run(image).logits, eager)
    print(
        f"ViT-base with attention and states: {ours * 1e3:.0f} ms, of eager transformers' {verdict(ours / theirs, 1)}"
    )
    for name in (VIT, SIGLIP):
        model = both_of(name).ours
        options = options_for(model, folder)
        run, explain = interleaved(7, partial(model.run, image, **options), partial(model.attribute, image, **options))
        print(f"{name}: the default explanation takes {explain * 1e3:.0f} ms, in runs {verdict(explain / run, 6)}")
    host, numbers = Host(device="cpu"), count()
    host.share_model(siglip := both_of(SIGLIP).ours)
    for tab in ("attention", "explain"):
        visitor = Visitor(host, view__tab=tab).wait()
        typed, tower = interleaved(
            9,
            lambda visitor=visitor: visitor.fill("prompts", f"a photo of a cat\n{next(numbers)} cats"),
            lambda: siglip.text_tower.embed(f"{next(numbers)} cats"),
        )
        passes = verdict(typed / tower, 2) if tab == "attention" else f"{typed / tower:.1f}, with its explanation"
        print(f"a new prompt on the {tab} tab: {typed * 1e3:.0f} ms, in passes of the text tower {passes}")


def fall(model, trace, scores, options):
    """Of the answer's probability among the classes, as the mean over SHARES of the patches greyed, the top first."""
    leading, answer = trace.picture.leading, trace.logits.argmax()
    order = scores[leading:].argsort(descending=True) + leading
    hidden = [[encoder.Hide(order[: round(share * len(order))])] for share in SHARES]
    runs = [trace, *(model.run(trace.picture, interventions=each, **options) for each in hidden)]
    whole, *greyed = (float(each.logits.softmax(0)[answer]) for each in runs)
    return whole - statistics.mean(greyed)


def faithfulness(folder):
    for name in (VIT, SIGLIP):
        model, falls = both_of(name).ours, {}
        options = options_for(model, folder)
        chance = torch.Generator().manual_seed(0)
        for file in photographs(folder):
            trace = model.run(file, **options)
            found = {method: model.attribute(file, method=method, **options) for method in METHODS}
            for method, scores in (found | {"random": torch.rand(len(trace.ids), generator=chance)}).items():
                falls.setdefault(method, []).append(fall(model, trace, scores, options))
        means = {method: statistics.mean(each) for method, each in falls.items()}
        for method, each in falls.items():
            print(f"{name}, {method}: {means[method]:.4f} ± {statistics.stdev(each) / len(each) ** 0.5:.4f}")
        default = means[model.reader.usual_explanation]
        print(f"  the default, of the last attention's: {verdict(default / means['attention'], least=1.2)}")
        print(f"  the default, of a random order's: {verdict(default / means['random'], least=2)}", flush=True)


def halves(folder):
    """Each half is asked for by the answer that it gets alone. A pair with one answer for both tells nothing."""
    firsts = list({file.parent.name: file for file in reversed(photographs(folder))}.values())
    pairs = [(CAT, COFFEE), *zip(firsts, [*firsts[3:], *firsts[:3]], strict=True)]
    for name in (VIT, SIGLIP):
        model, shares = both_of(name).ours, []
        options = options_for(model, folder)
        for pair in pairs:
            own = (
                {"prompts": ["a photo of a cat", "a photo of a cup of coffee"]} if options and CAT in pair else options
            )
            answers = [model.run(file, **own).predictions()[0].labels[0] for file in pair]
            joined = Image.new("RGB", (448, 448))
            for side, file in enumerate(pair):
                joined.paste(ImageOps.fit(Image.open(file), (224, 448)), (224 * side, 0))
            picture = model.plan(joined).text.picture
            for side, answer in enumerate(answers if len(set(answers)) == 2 else ()):
                by_half = picture.on_grid(model.attribute(picture, answer, **own)).clamp(min=0).chunk(2, dim=1)
                shares.append(float(by_half[side].sum() / sum(each.sum() for each in by_half)))
        (cat, coffee), clothes = shares[:2], shares[2:]
        print(f"{name}, the share of the positive relevance that is in the half asked for")
        print(f"  the cat {verdict(cat, least=0.5)}; the coffee {verdict(coffee, least=0.5)}")
        mostly = f"over a half in {sum(share > 0.5 for share in clothes)} of {len(clothes)}"
        print(f"  clothes {verdict(statistics.mean(clothes), least=0.5)}; {mostly}")


def accuracy(folder):
    siglip, files = both_of(SIGLIP), photographs(folder)
    prompts = options_for(siglip.ours, folder)["prompts"]
    result = siglip.ours.evaluate(folder / "clothes")
    with torch.no_grad():
        pixels = torch.cat([siglip.pixels(file) for file in files])
        theirs = [prompts[at] for at in siglip.logits(pixels, prompts).argmax(1).tolist()]
    right = statistics.mean(
        answer == f"a photo of a {file.parent.name}" for answer, file in zip(theirs, files, strict=True)
    )
    differ = sum(case.predicted != theirs[case.row - 1] for case in result.cases)
    print(f"SigLIP's accuracy: {result.accuracy:.4f}, theirs {right:.4f}; answers that differ {verdict(differ, 0)}")


if __name__ == "__main__":
    quiet_transformers()
    describe_machine()
    parts = {each.__name__: each for each in (speed, faithfulness, halves, accuracy)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
