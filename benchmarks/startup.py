"""From a new process to the first trace, and its peak memory: `python -m benchmarks.startup`."""

from statistics import median

from benchmarks.common import BERT, describe_machine, in_new_process, sentence, verdict

OURS = f"import encoder; encoder.load({BERT!r}, 'cpu').run({sentence(128)!r})"
THEIRS = f"""
import torch, transformers
transformers.logging.set_verbosity_error(); transformers.logging.disable_progress_bar()
tokenizer = transformers.AutoTokenizer.from_pretrained({BERT!r}, local_files_only=True)
model = transformers.AutoModel.from_pretrained({BERT!r}, attn_implementation="eager", local_files_only=True)
with torch.no_grad():
    model(**tokenizer({sentence(128)!r}, return_tensors="pt"), output_attentions=True, output_hidden_states=True)
"""

if __name__ == "__main__":
    describe_machine()
    rounds = [[in_new_process(code) for code in (OURS, THEIRS)] for _ in range(6)][1:]
    times = [median(each[side][0] for each in rounds) for side in (0, 1)]
    peaks = [median(each[side][1][-1] for each in rounds) for side in (0, 1)]
    print(f"first trace: {times[0]:.1f} s against {times[1]:.1f}; ratio {verdict(times[0] / times[1], 0.8)}")
    print(f"peak memory: {peaks[0]:.0f} MB against {peaks[1]:.0f}; ratio {verdict(peaks[0] / peaks[1], 1.5)}")
