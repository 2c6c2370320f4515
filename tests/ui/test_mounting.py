"""The page under a path of another application, behind a proxy's prefix, and behind a login."""

import io
import os
import re
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI
from gradio_client import Client
from playwright.sync_api import expect
from starlette.responses import Response

import encoder
from encoder.limits import Limits
from encoder.service.host import Host
from tests.live import ROOT, Page, hosting, running, serving

PATH = "/some/prefix"
LOGIN = ("ann", "open sesame")
MESSAGE = {"visitor": "someone"}


@pytest.fixture(autouse=True)
def own_upload_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))


@pytest.fixture(scope="module", autouse=True)
def no_large_tutorial(small):
    """Every host of a model in memory builds the tutorial's encoder too, which these tests never use."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("encoder.build", lambda *_, **__: small)
        yield


def mounted(model, app=None, path=PATH, **options):
    return encoder.ui.mount(app or FastAPI(), path, model=model, device="cpu", **options)


def behind_a_proxy(app, prefix):
    """As an app sees a proxy that strips its prefix, and that passes on nothing else."""

    async def proxy(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        known = scope["root_path"]  # uvicorn puts its --root-path before the path
        path = scope["path"].removeprefix(known)
        if not path.startswith(f"{prefix}/"):
            return await Response(status_code=404)(scope, receive, send)
        path = known + path.removeprefix(prefix)
        await app(scope | {"path": path, "raw_path": path.encode()}, receive, send)

    return proxy


@contextmanager
def launched(model, **options):
    host = Host(["tutorial"], device="cpu")
    host.share_model(model)
    with hosting(host, **options) as demo:
        yield demo.url.rstrip("/"), demo


@pytest.mark.thorough
@pytest.mark.parametrize(("login", "proxy"), [(None, ""), (LOGIN, "/outer")])
def test_the_whole_page_works_under_a_prefix(browser, small, tmp_path, login, proxy):
    app = mounted(small, auth=login)
    with running(behind_a_proxy(app, proxy), root_path=proxy) as origin:
        url = f"{origin}{proxy}{PATH}"
        page = Page(browser, url, login=login).type("a cat sat").click("#head-1-2").click("#token-1")
        assert page.lit() == pytest.approx(small.run("a cat sat").attention[1, 2, 1].tolist(), abs=0.006)
        assert encoder.load_trace(page.download("#download-trace")).tokens == small.run("a cat sat").tokens
        link = page.share_link()
        assert link.startswith(f"{url}/#state=")

        (tmp_path / "我的 notes.txt").write_text("A fine film\nToo long\n")
        page.click("#tab-corpus").tab.set_input_files("#corpus-upload", tmp_path / "我的 notes.txt")
        expect(page.tab.locator("#corpus-file")).to_contain_text("我的 notes.txt", timeout=60_000)
        assert "2 sentences" in page.settle().run_job("corpus-job").text("#corpus-summary")
        expect(page.tab.locator(".js-plotly-plot").first).to_be_visible(timeout=60_000)

        page.leave().context.clear_cookies()
        page.tab.goto(link.replace("/#", "#"))  # a link outlives the added slash, and the login
        if login:
            page.log_in(*login)
        assert page.settle().tab.input_value("#sentence textarea") == "a cat sat"
        assert [each for each in page.complaints if not (login and "401" in each)] == []
        assert [each for each in page.requested if not each.startswith((url, "data:", "blob:"))] == []
        page.context.close()


@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize("told", ["the web server", "the app", "mount"])
def test_a_proxys_prefix_may_be_told_to_any_of_three(small, told):
    def prefix(who):
        return {"root_path": "/outer"} if who == told else {}

    app = mounted(small, FastAPI(**prefix("the app")), **prefix("mount"))
    with running(behind_a_proxy(app, "/outer"), **prefix("the web server")) as origin:
        url = f"{origin}/outer{PATH}"
        home = httpx.get(f"{url}?view=x", follow_redirects=True)
        assert home.url == f"{url}/?view=x"
        assert re.search(r'"root":"(.*?)"', home.text)[1] == url
        assert httpx.get(f"{url}/explorer/web/styles/base.css").status_code == 200
        assert "tree" in httpx.post(f"{url}/explorer/update", json=MESSAGE).json()
        assert Client(url, verbose=False).predict("a cat", api_name="/explore")["ids"] == small.run("a cat").ids


def test_a_launched_page_works_behind_a_proxy_even_if_the_prefix_is_that_of_our_routes(small):
    with launched(small, root_path="/explorer") as (url, _):
        assert httpx.get(f"{url}/config").json()["root"] == f"{url}/explorer"
        for prefix in ("", "/explorer"):  # the proxy strips it, or passes it on
            assert httpx.get(f"{url}{prefix}/explorer/web/page.js").status_code == 200
            assert "tree" in httpx.post(f"{url}{prefix}/explorer/update", json=MESSAGE).json()


def statuses(client, url, demo):
    return {
        (method, route.path): client.request(method, url + re.sub(r"{.*}", "x", route.path), json=MESSAGE).status_code
        for route in demo.routes
        for method in route.methods - {"HEAD"}
    }


def test_with_auth_every_route_of_ours_asks_for_the_login(small):
    with launched(small, auth=LOGIN) as (url, demo), httpx.Client() as client:
        refused = statuses(client, url, demo)
        assert ("POST", "/explorer/download/{kind}") in refused
        assert set(refused.values()) == {401}
        assert client.post(f"{url}/login", data={"username": LOGIN[0], "password": "wrong"}).status_code == 400
        client.post(f"{url}/login", data={"username": LOGIN[0], "password": LOGIN[1]})
        assert 401 not in statuses(client, url, demo).values()
        assert client.post(f"{url}/explorer/download/head", json=MESSAGE).headers["X-File-Name"] == "head.csv"
        elsewhere = {"Origin": "https://elsewhere.example"}  # another site's page may not use the visitor's login
        with (
            httpx.Client(cookies=client.cookies, headers=elsewhere) as their_page,
            pytest.warns(UserWarning, match="elsewhere"),
        ):
            assert set(statuses(their_page, url, demo).values()) == {401}
        assert Client(url, auth=LOGIN, verbose=False).predict("a", api_name="/explore")["ids"] == small.run("a").ids

        demo.logins.tidy(demo.app.tokens, Limits(logins=1))
        assert client.post(f"{url}/explorer/update", json=MESSAGE).status_code == 401
        assert len(demo.app.tokens) == 1
        demo.logins.tidy(demo.app.tokens, Limits(login_seconds=0))
        assert demo.app.tokens == demo.logins.first_seen == {}


def test_with_an_auth_dependency_every_route_of_ours_asks_it_and_the_outer_app_is_untouched(small):
    async def user(request):
        return request.headers.get("X-User")

    app = FastAPI()
    app.get("/")(lambda: "home")
    mounted(small, app, auth_dependency=user)
    demo = app.routes[-1].app.get_blocks()
    with running(app) as origin, httpx.Client() as stranger, httpx.Client(headers={"X-User": "ann"}) as ann:
        assert set(statuses(stranger, origin + PATH, demo).values()) == {401}
        assert 401 not in statuses(ann, origin + PATH, demo).values()
        assert stranger.get(origin).json() == "home"


def test_mount_takes_names_folders_and_models_and_opens_on_the_first(small, tmp_path):
    def store(model, **options):
        return mounted(model, **options).routes[-1].app.get_blocks().host.models

    small.save(tmp_path / "mine")
    assert store("tutorial", path="/").offered == ["tutorial"]
    assert store([tmp_path / "mine", small]).default == "local:mine"
    in_memory = store([small, tmp_path / "mine"])
    assert in_memory.shared_model(in_memory.default) is small
    assert not in_memory.allows("someone/else")
    assert store(small, public=False).allows("someone/else")
    for wrong in ({"model": io.BytesIO()}, {"model": small, "path": "prefix"}):
        with pytest.raises(encoder.InputError):
            mounted(**wrong)


@pytest.mark.thorough
def test_gradio_reloads_the_page_when_its_source_changes(browser, tmp_path):
    for folder in ("encoder", "assets"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "app.py", tmp_path)
    gradio = [str(Path(sys.executable).with_name("gradio")), "app.py", "--"]
    with serving("--model", "tutorial", command=gradio, cwd=tmp_path) as server:
        page = Page(browser, server.url).type("a cat")
        assert server.log.read_text().count("tutorial") == 1  # it was loaded once
        source = tmp_path / "encoder" / "ui" / "panels" / "sharing.py"
        source.write_text(source.read_text().replace('screen.say("share")', '"Reloaded"'))
        os.utime(source, (time.time() + 1,) * 2)
        expect(page.tab.locator("#share summary")).to_contain_text("Reloaded", timeout=90_000)
        assert page.settle().tab.input_value("#sentence textarea") == "a cat"
        assert len(page.type("a cat cat").lit()) == 5
        assert "Traceback" not in server.log.read_text()
        page.context.close()
