"""A server with an access token. It listens on loopback, where a token shares it just as `--host` does."""

import re
import signal
import socket
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from lightgbm import LGBMClassifier
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression, Ridge

import datablame_app
from datablame import Study
from datablame_app.access_token import TokenMiddleware
from tests import examples, processes
from tests.browser.dashboard import Dashboard, Server, frugal_context
from tests.browser.https_proxy import PREFIX, HttpsProxy
from tests.oracles import refits

pytestmark = pytest.mark.browser
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATABLAME_TOKEN", TOKEN)
        # It starts in another project, whose settings it must ignore.
        (running.home / ".streamlit").mkdir()
        (running.home / ".streamlit/config.toml").write_text("[server]\nenableCORS = false")
        patch.setenv("STREAMLIT_SERVER_BASE_URL_PATH", "other")
        patch.chdir(running.home)
        running.start()
    yield running
    family = psutil.Process(running.process.pid).children(recursive=True)
    running.process.send_signal(signal.SIGINT)
    assert running.process.wait(30) == 0
    assert processes.survivors(family) == []


@pytest.fixture
def visitor(chromium, server):
    contexts = []

    def arrive():
        contexts.append(frugal_context(chromium))
        page = contexts[-1].new_page()
        page.goto(f"{server.address}/?token={TOKEN}")
        return Dashboard(page)

    yield arrive
    for context in contexts:
        context.close()


def test_nothing_answers_without_the_token(server, page):
    page.context.add_cookies([{"name": "datablame-visitor", "value": f"{'a' * 32}.{'b' * 64}", "url": server.address}])
    for path in ("/", "/explain", "/_stcore/health", "/media/x.csv", "/?token=", "/?token=wrong"):
        assert page.request.get(server.address + path).status == 401
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"GET /_stcore/stream HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 403"
    page.goto(server.address)
    page.get_by_label("Access token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Try a sample")).to_be_visible()
    assert TOKEN not in page.url


def test_visitors_do_not_see_one_anothers_studies(visitor, server):
    first, second = visitor(), visitor()
    first.open_sample("penguins")
    assert str(server.home) not in first.page.locator("body").text_content()
    second.page.reload()
    second.wait_for("Open a saved study")
    expect(second.page.get_by_text("Your studies")).to_have_count(0)
    second.page.goto(first.page.url)
    second.wait_for("for someone else")
    first.page.goto(server.address)
    first.wait_for("Your studies")


def test_stored_predictions_open_and_a_download_is_for_its_visitor_alone(visitor, tmp_path):
    train = examples.frames(2, rows=60)[0]
    train.to_csv(tmp_path / "träin.csv", index=False)
    np.save(tmp_path / "stored.npy", 0.2 + 0.6 * train["y"].to_numpy())
    first, second = visitor(), visitor()
    first.upload("Training data", tmp_path / "träin.csv")
    first.page.get_by_text("In place of a model").click()
    first.upload("Training probabilities", tmp_path / "stored.npy")
    first.open_study()
    with first.page.expect_download() as arriving:
        first.page.locator(".st-key-download-study button").first.click()
    assert arriving.value.suggested_filename == "träin.csv.datablame"
    assert first.page.request.get(arriving.value.url).body().startswith(b"PK")
    for headers in ({}, {"Range": "bytes=0-9"}):
        assert second.page.request.get(arriving.value.url, headers=headers).status == 404


def test_every_download_names_its_visitor():
    sources = Path(datablame_app.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if ".download_button(" in path.read_text().replace("tables.", "")] == [
        "tables.py"
    ]


def test_other_apps_settings_cannot_open_the_server_to_other_origins(server):
    def answer(origin):
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(
                f"GET /_stcore/stream HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nOrigin: {origin}\r\n"
                f"Cookie: datablame-visitor={TokenMiddleware(None, TOKEN)._signed('a' * 32)}\r\n"
                "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
            )
            return connection.recv(12)

    assert (answer(server.address), answer("http://elsewhere.invalid")) == (b"HTTP/1.1 101", b"HTTP/1.1 403")


def test_behind_an_https_proxy_under_a_path_prefix(chromium, server, tmp_path, request):
    proxy = HttpsProxy(server.port, tmp_path)
    request.addfinalizer(proxy.stop)
    context = frugal_context(chromium, ignore_https_errors=True)
    request.addfinalizer(context.close)
    another_servers = {"name": "datablame-visitor", "value": f"{'a' * 32}.{'b' * 64}", "url": proxy.origin}
    app = Dashboard(context.new_page())
    assert app.page.goto(f"{proxy.address}/").status == 401
    app.page.get_by_label("Access token").fill(TOKEN)
    app.page.keyboard.press("Enter")
    app.wait_for("Or bring your own")
    [cookie] = [cookie for cookie in context.cookies() if cookie["name"] == "datablame-visitor"]
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == (PREFIX, True, True)

    examples.birds().drop(columns="site").to_csv(tmp_path / "birds.csv", index=False)
    app.upload("Training data", tmp_path / "birds.csv")
    app.open_study()
    assert app.page.url.startswith(f"{proxy.address}/data?study=")
    context.add_cookies([another_servers])
    app.page.reload()
    expect(app.finding).to_contain_text("always giving")
    app.settle()
    with app.page.expect_download() as arriving:
        app.page.locator(".st-key-download-study button").first.click()
    # Chromium saves no file from a self-signed site, so the page fetches it.
    start = app.page.evaluate("async url => (await (await fetch(url)).text()).slice(0, 2)", arriving.value.url)
    assert start == "PK"
    assert (f"{PREFIX}/_stcore/stream", True) in proxy.requests
    assert [path for path, _ in proxy.requests if not path.startswith(PREFIX) and path != "/favicon.ico"] == []


@pytest.mark.slow
def test_no_upload_is_trusted_and_a_malformed_model_leaves_the_server_up(visitor, tmp_path):
    train = examples.frames(2, rows=200)[0]
    x, y = train.drop(columns="y"), train["y"]
    train.to_csv(tmp_path / "train.csv", index=False)
    joblib.dump(LogisticRegression().fit(x, y), tmp_path / "model.joblib")
    text = LGBMClassifier(n_estimators=2, verbose=-1).fit(x, y).booster_.model_to_string()
    (tmp_path / "model.txt").write_text(text.replace("num_leaves=", "num_leaves=9"))

    app = visitor()
    alert = app.page.get_by_test_id("stAlert")
    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Model", tmp_path / "model.joblib")
    expect(alert).to_contain_text("skops")
    expect(app.page.get_by_text("I trust")).to_have_count(0)
    app.upload("Model", tmp_path / "model.txt")
    expect(alert).to_contain_text("probably damaged")
    visitor().open_sample("penguins")


@pytest.mark.slow
def test_ten_browsers_at_once_each_get_their_own_right_answer(visitor, tmp_path):
    apps = [visitor() for _ in range(10)]
    for seed, app in enumerate(apps):
        (x, y), _ = examples.problem("numbers", seed=seed)
        Study(Ridge().fit(x, y), *examples.problem("numbers", seed=seed)).save(tmp_path / f"{seed}.datablame")
        app.page.get_by_text("Open a saved study").click()
    for seed, app in enumerate(apps):
        app.page.locator("[data-testid=stExpander] input[type=file]").set_input_files(tmp_path / f"{seed}.datablame")
    for app in apps:
        app.page.wait_for_url("**/overview?*")
        app.page.locator(".st-key-pages").get_by_role("link", name="Explain").click()
    for seed, app in enumerate(apps):
        expect(app.finding).to_contain_text("helps most")
        target = int(re.search(r"Test row (\d+)", app.finding.inner_text())[1])
        expected = refits.leave_one_out(Ridge(), *examples.problem("numbers", seed=seed))[target]
        np.testing.assert_allclose(app.download("ranking")["score"].sort_index(), expected, atol=1e-9)
