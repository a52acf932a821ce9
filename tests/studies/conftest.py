"""Fixtures for the browser tests: Chromium, and one shared report on two recordings."""

import shutil
from types import SimpleNamespace

import pytest
import soundfile
from support import read_programme

import codec

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    directory, clip = tmp_path_factory.mktemp("report"), read_programme(2, 8)
    markup_name = "=<img src=x onerror=document.title=1> \"&amp;' $x$ {{7}} <!--<script>.wav"
    soundfile.write(directory / markup_name, clip, 16_000)
    soundfile.write(directory / "plain.wav", read_programme(9, 11), 16_000)
    path = directory / "page.html"
    options = {"kbps": [12, 20], "metrics": (), "workers": 1, "report": path}
    study = codec.compare(directory, deciders={markup_name: "acelp"}, **options)
    return SimpleNamespace(path=path, study=study, clip=clip, markup_name=markup_name)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Opens a file, and fails the test if the page logs an error or makes a network request."""
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and errors.append(request))
    page.set_default_timeout(20_000)
    page.add_init_script("""
        const start = AudioBufferSourceNode.prototype.start;
        window.starts = [];
        AudioBufferSourceNode.prototype.start = function (when, offset) {
            window.source = this;
            window.played = this.buffer.getChannelData(0);
            starts.push({ when, offset, sample: played[50000] });
            start.call(this, when, offset);
        };
    """)

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert errors == []
