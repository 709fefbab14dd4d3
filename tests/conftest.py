import os
import shutil

import pytest
from selenium import webdriver


@pytest.fixture(scope="session", autouse=True)
def _no_user_cache(tmp_path_factory):
    """Keeps fixtures that outlive a test away from the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAXOKERN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TAXOKERN_CACHE_GB", raising=False)
        yield


@pytest.fixture(autouse=True)
def cache_folder(_no_user_cache, tmp_path_factory, monkeypatch):
    """The default feature cache, which starts empty in each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TAXOKERN_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def browser():
    """One headless Chromium for all pages."""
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
        yield browser
