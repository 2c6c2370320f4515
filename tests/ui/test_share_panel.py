"""What the panel under a copied link says of it."""

import pytest

from encoder.catalogue import say
from encoder.service.host import Host
from tests.pages import Visitor, text_of

PATCH = {"view__tab": "experiment", "view__experiment": "patch", "view__source": "a dog"}
OCCLUSION = {
    "view__tab": "explain",
    "view__method": "occlusion",
    "view__metric": "similarity",
    "view__similar_to": "a dog",
}


@pytest.mark.parametrize(("job", "view"), [("patch", PATCH), ("occlusion", OCCLUSION)])
def test_a_link_to_a_jobs_result_says_that_it_holds_only_the_settings(job, view):
    host = Host(["tutorial"])
    sender = Visitor(host, "sender", request__text="a cat", request__architecture={"d_model": 16}, **view)
    assert sender.click(f"{job}-job").wait().find(f"{job}-inputs")
    assert say("copied.link.no_result") in text_of(sender.set(panel="link").find("copied-panel"))

    fragment = sender.find("copied")["behaviour"]["value"].partition("#")[2]
    reader = Visitor(host, "reader").send({"do": "link", "fragment": fragment})
    assert not reader.find(f"{job}-inputs")
    assert reader.click(f"{job}-job").wait().find(f"{job}-inputs")

    assert say("copied.link") in text_of(sender.set(view__tab="attention").find("copied-panel"))
