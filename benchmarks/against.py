"""This tree against an earlier commit, in turns: `python -m benchmarks.against COMMIT [word in a job's name ...]`.

Each tree has a process of its own, which runs this same file and so the same jobs.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.common import BERT, describe_machine, in_new_process, sentence

ROOT = Path(__file__).parents[1]
SECONDS_FOR_EACH_JOB = 12
FEWEST_ROUNDS = 10


def model_jobs():
    import encoder

    model = encoder.load(BERT, "cpu")
    treebank = ROOT / "assets" / "samples" / "treebank.conllu"
    jobs = {f"run, {count} tokens": partial(model.run, sentence(count)) for count in (16, 64, 128, 512)}
    return jobs | {
        "batch of 32": partial(model.run_batch, [sentence(8 + n) for n in range(32)]),
        "integrated gradients": partial(model.attribute, sentence(16), "paris"),
        "sweep": partial(model.sweep, sentence(12), "paris"),
        "patch": partial(model.patch, sentence(8, start=1), sentence(8)),
        "corpus": partial(model.corpus, treebank),
        "training": partial(encoder.train, "reverse", steps=100, device="cpu"),
        "first trace": partial(in_new_process, f"import encoder; encoder.load({BERT!r}, 'cpu').run('a')"),
    }


def page_jobs():
    from encoder.service.host import Host
    from encoder.ui import page

    host = Host([BERT], device="cpu")

    def visit(tab, *texts):
        def reply(text):
            state = {"request": {"model": BERT, "text": text}, "view": {"tab": tab}}
            return page.update(host, page.Message(visitor="", state=state))

        host.traces.clear()
        with ThreadPoolExecutor(len(texts)) as pool:
            assert all('"alert"' not in json.dumps(each) for each in pool.map(reply, texts))

    tabs = ("attention", "inside", "activations", "explain")
    jobs = {f"{tab} tab": partial(visit, tab, sentence(16)) for tab in tabs}
    jobs |= {f"attention tab, {count} tokens": partial(visit, "attention", sentence(count)) for count in (128, 512)}
    return jobs | {"30 visitors at once": partial(visit, "attention", *(sentence(14 + n % 4, n) for n in range(30)))}


def serve(group):
    """Names its jobs, then times each one that is asked for."""
    jobs = {"model": model_jobs, "page": page_jobs}[group]()
    gc.collect()
    gc.freeze()  # as the server does, or a scan of the libraries would add half a second to some rounds
    print(json.dumps(list(jobs)), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        jobs[line.strip()]()
        print(time.perf_counter() - start, flush=True)


class Tree:
    def __init__(self, folder, group):
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", group],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.jobs = json.loads(self.process.stdout.readline())

    def time(self, job):
        time.sleep(0.05)  # until the other tree's threads have stopped spinning
        print(job, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def compare(job, ours, theirs):
    for tree in (ours, theirs):
        tree.time(job)
    end = time.monotonic() + SECONDS_FOR_EACH_JOB
    times = {ours: [], theirs: []}
    order = [ours, theirs]
    while len(times[ours]) < FEWEST_ROUNDS or time.monotonic() < end:
        order.reverse()
        for tree in order:
            times[tree].append(tree.time(job))
    ratios = sorted(now / then for now, then in zip(times[ours], times[theirs], strict=True))
    spread = f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}"
    now, then = (1e3 * median(each) for each in times.values())
    print(f"{job:26} {now:6.0f} ms against {then:6.0f}; ratio {median(ratios):.2f} (middle half {spread})", flush=True)


def main(commit, *words):
    from benchmarks.common import unpack_commit  # only here, since the earlier tree runs this file and may lack it

    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        unpack_commit(commit, folder)
        for group in ("model", "page"):
            trees = [Tree(place, group) for place in (ROOT, folder)]
            for job in trees[0].jobs:
                if not words or any(word in job for word in words):
                    compare(job, *trees)
            for tree in trees:
                tree.process.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        main(*sys.argv[1:])
