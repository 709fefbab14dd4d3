import gc
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
import typer.main
from selenium import webdriver

# Typer would build every command anew for each of the tests' many calls.
typer.main.get_command = cache(typer.main.get_command)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Mark what drives a browser or runs scikit-learn's checks as slow. Start with the longest."""
    for item in items:
        if {"browser", "check"} & {*getattr(item, "fixturenames", ())}:
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name != "test_named_backbones.py")
    gc.freeze()  # the libraries' objects outlive the run, so the collector need not visit them


@pytest.fixture(scope="session", autouse=True)
def _no_user_cache(tmp_path_factory):
    """Keeps fixtures that outlive a test away from the user's feature cache."""
    caches = tmp_path_factory.mktemp("caches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAXOKERN_CACHE", tempfile.mkdtemp(dir=caches))
        patch.delenv("TAXOKERN_CACHE_GB", raising=False)
        yield caches


@pytest.fixture(autouse=True)
def cache_folder(_no_user_cache, monkeypatch):
    """The default feature cache, which starts empty in each test."""
    folder = Path(tempfile.mkdtemp(dir=_no_user_cache))  # pytest's way lists all earlier ones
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
