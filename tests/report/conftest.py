"""Opening reports, and saving their files, in the browser."""

import json

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

PHONE = {"width": 380, "height": 800, "deviceScaleFactor": 1, "mobile": False}


@pytest.fixture
def open_page(browser):
    """Opens a file. Afterwards it must have logged nothing and asked for nothing."""
    opened = set()

    def open_page(path):
        opened.add(path.resolve().as_uri())
        browser.get(path.resolve().as_uri())
        overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        assert browser.execute_script(f"return {overflow}") == 0
        assert len(browser.find_elements(By.TAG_NAME, "script")) == 1
        return browser

    browser.get("about:blank")
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    browser.get_log("performance")
    yield open_page
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {request["request"]["url"] for request in sent}
    assert {url for url in urls if not url.startswith(("data:", "blob:"))} == opened


@pytest.fixture
def download(browser, tmp_path_factory):
    """Clicks what a selector finds, and returns the file that the browser saves."""

    def download(selector):
        folder = tmp_path_factory.mktemp("downloads")
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        browser.find_element(By.CSS_SELECTOR, selector).click()

        def saved(_):
            files = [*folder.glob("*.csv"), *folder.glob("*.svg")]
            return [file for file in files if file.stat().st_size]

        return WebDriverWait(browser, 30, poll_frequency=0.02).until(saved)[0]

    return download
