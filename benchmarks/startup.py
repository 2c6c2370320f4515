"""From a new process to the first trace, beside the model's own library: `python -m benchmarks.startup [COMMIT]`.

With a commit, the memory that is held afterwards is set beside that commit's.
"""

import subprocess
import sys
import tempfile
from statistics import median

from benchmarks.common import BERT, EMBEDDING, describe_machine, in_new_process, sentence, unpack_commit, verdict

TEXT = sentence(128)
ROUNDS = 5
QUIETLY = """import torch, transformers
transformers.logging.set_verbosity_error(); transformers.logging.disable_progress_bar()"""
THEIRS = {
    BERT: f"""{QUIETLY}
tokenizer = transformers.AutoTokenizer.from_pretrained({BERT!r}, local_files_only=True)
model = transformers.AutoModelForMaskedLM.from_pretrained({BERT!r}, attn_implementation="eager", local_files_only=True)
with torch.no_grad():
    model(**tokenizer({TEXT!r}, return_tensors="pt"), output_attentions=True, output_hidden_states=True)
""",
    EMBEDDING: f"""{QUIETLY}
from sentence_transformers import SentenceTransformer
SentenceTransformer({EMBEDDING!r}, device="cpu", local_files_only=True).encode({TEXT!r})
""",
}
# What any program holds that has the library load this model, before a weight is read.
IMPORTS = {BERT: "from transformers import AutoModel, BertModel", EMBEDDING: "import sentence_transformers"}


def ours(name):
    return f"import encoder; model = encoder.load({name!r}, 'cpu'); model.run({TEXT!r})"


def held(code, tree="."):
    """The megabytes that are resident once the code has run in this tree."""
    report = "print(open('/proc/self/status').read().split('VmRSS:')[1].split()[0])"
    return int(subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"], cwd=tree)) * 1024 / 1e6


def main(commit=None):
    describe_machine()
    for name, theirs in THEIRS.items():
        rounds = [[in_new_process(code)[0] for code in (ours(name), theirs)] for _ in range(1 + ROUNDS)][1:]
        times = [median(column) for column in zip(*rounds, strict=True)]
        print(f"{name}\n  first trace: {times[0]:.1f} s against {times[1]:.1f}; {verdict(times[0] / times[1], 1.25)}")
        now = held(ours(name))
        print(f"  held afterwards: {now:.0f} MB; the library holds {held(theirs):.0f}")
        if commit:
            with tempfile.TemporaryDirectory() as tree:
                unpack_commit(commit, tree)
                then, with_imports = held(ours(name), tree), held(f"{IMPORTS[name]}\n{ours(name)}", tree)
            print(f"  at {commit}: {then:.0f} MB; {verdict(now / then, 1)}")
            print(f"  at {commit}, with the library imported: {with_imports:.0f} MB; {verdict(now / with_imports, 1)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
