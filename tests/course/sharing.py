"""One host for all the course's tests, so that each model is loaded once and each long job is run once."""

import os
import pickle
from functools import cache, wraps

import pytest

from encoder.service.host import Host
from encoder.service.state import Request
from encoder.storage import digest
from tests import oracle


class CourseHost(Host):
    """A job that has been run to its end, for either language or by another of pytest's workers, is not run again."""

    finished_jobs = None  # the folder of their last steps

    def start(self, job, task, request, *arguments, **others):
        file = self.finished_jobs / digest(repr((task.__name__, request.model, arguments, others)))

        @wraps(task)
        def once(*given):
            if file.exists():
                yield pickle.loads(file.read_bytes())
                return
            for last in task(*given):
                yield last
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(pickle.dumps(last))
            draft.replace(file)

        super().start(job, once, request, *arguments, **others)


@cache
def host():
    return CourseHost(device="cpu")


@pytest.fixture(scope="session", autouse=True)
def finished_jobs(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    CourseHost.finished_jobs = (own if worker_id == "master" else own.parent) / "finished-jobs"
    CourseHost.finished_jobs.mkdir(exist_ok=True)


def require(name):
    """Loads the model, or skips the test where it cannot be downloaded."""
    with oracle.downloading(name):
        host().model(Request(model=name))
