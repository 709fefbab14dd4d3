import pytest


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
