"""One headless Chromium for all pages."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait


@pytest.fixture(scope="session")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Install chromium and chromedriver.")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        phone = {"width": 380, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield browser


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
