import html
import os
import re
import shutil
import subprocess

import pytest

from report.explained import HOSTILE, WITH_HOSTILE_NAMES
from shardpass.report import explain, to_html

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def page():
    return to_html(explain(WITH_HOSTILE_NAMES))


def test_the_page_is_self_contained_and_its_links_lead_to_lines(page):
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page))
    assert "#L6" in links and links <= {f"#{line}" for line in re.findall(r'id="(L\d+)"', page)}
    assert "<img" not in page and page.count("</script>") == 2


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_link_shows_the_collective_the_picture_and_the_chain(page, tmp_path):
    (path := tmp_path / "page.html").write_text(page, encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    options = ["--headless", "--disable-gpu", *OFFLINE.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    command = [BROWSER, *options, "--dump-dom", f"{path.as_uri()}#L6"]
    document = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    panel = re.search(r"<aside.*</aside>", document, re.DOTALL)[0]
    assert 'id="L6" class="selected"' in document and "<img" not in document
    assert "all_reduce" in panel and html.escape(HOSTILE) in panel
    assert re.findall(r"<td[^>]*>([^<]*)</td>", panel) == ["0, 1, 2, 3", "4, 5, 6, 7"]
    assert re.findall(r"<a [^>]*>([^<]*)</a>", panel)[0] == "%42"
