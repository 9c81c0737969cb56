"""The report, opened in a real browser."""

import shutil
import stat
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.mail import JUNK

SAMPLE = Path(__file__).parents[1] / "demo/labelled.csv"
MARKUP = "</bdi><script>document.title='ran'</script><img src=//127.0.0.1:9/a> {{7*7}} $x^$"
SECTIONS = [
    "Catch against false positives",
    "Score distributions",
    "Figures",
    "Reliability",
    "The cost of escalating more",
    "Rates by source",
    "Rates by language",
    "Rates by month",
    "Importance",
    "The words that mark each period",
    "The worst mistakes",
]


def test_report_is_whole_and_its_mail_is_inert(cli, folder):
    source = folder / "mail/ham/<b onclick=x>\u202esource"
    source.mkdir(parents=True)
    (source / "a.eml").write_bytes(f"Subject: {MARKUP}\r\n".encode() + JUNK)
    report = folder / "report.html"
    (summary,) = cli("evaluate", SAMPLE, folder / "mail", "--report", report, "--json").rows
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        assert page.inner_text("h1") == summary["conclusion"]
        assert page.locator("h2").all_inner_texts() == SECTIONS
        widths = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
        assert len(widths) == 4 and all(widths)
        text = page.inner_text("body")
        assert MARKUP in text and "<b onclick=x>\\u202esource" in text
        assert "the display name claims a brand" in text and "in force" in text
        assert page.locator("script, a, b, iframe, link, form").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert complaints == []
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
