from tests.course.sharing import finished_jobs  # noqa: F401
