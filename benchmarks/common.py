"""What the benchmarks share. Each compares two things in one run, because machines differ and drift."""

import json
import platform
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

BERT = "google-bert/bert-base-uncased"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = "the old man saw a small dog near his house and gave it some water before night".split()  # noqa: SIM905
LENGTHS = (16, 64, 128, 512)


def sentence(tokens, start=0):
    """Exactly this many BERT tokens, one of them a mask."""
    return " ".join([*(WORDS[(start + n) % len(WORDS)] for n in range(tokens - 3)), "[MASK]"])


def describe_machine():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{name[1] if name else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    print(f"{cpu}, {torch.get_num_threads()} threads, torch {torch.__version__}")


def seconds(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def interleaved(rounds, *functions, warm_up=True):
    """Each function's median time, taken in turns after one round of warming up."""
    times = [[seconds(function) for function in functions] for _ in range(rounds + warm_up)]
    return [statistics.median(column) for column in zip(*times[warm_up:], strict=True)]


def verdict(value, most=None, least=None):
    met = value <= most if least is None else value >= least
    return f"{value:.2f} (target {f'≤ {most}' if least is None else f'≥ {least}'}: {'met' if met else 'MISSED'})"


def in_new_process(code):
    """Seconds, and peak megabytes at each `mark()` and at the end. Linux only."""
    # VmHWM starts afresh in a new program, which getrusage's peak does not.
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e6"
    script = f"import os\npeaks = []\ndef mark(): peaks.append({peak})\n{code}\n"
    script += "mark()\nprint(peaks, flush=True)\nos._exit(0)"  # without the time that Python takes to shut down
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - start, json.loads(output.splitlines()[-1])


def quiet_transformers():
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def unpack_commit(commit, folder):
    subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(["git", "archive", commit]), check=True)
