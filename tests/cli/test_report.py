import json
from pathlib import Path

import pytest


def test_evaluate_writes_a_page_beside_its_json(run, photos, photo_model):
    arguments = [photo_model, photos, "--split", "test", "--json", "--report", "page.html"]
    accuracy = json.loads(run("evaluate", *arguments).out)["accuracy"]
    html = Path("page.html").read_text("utf-8")
    assert f"<h1>photos.tk on {photos.name} (test)</h1>" in html
    assert f'<dd class="figure">{accuracy:.1%}</dd>' in html
    assert "data:image/webp" in html
    assert str(photos) not in html


@pytest.mark.parametrize(
    ("path", "message"), [("absent/page.html", "folder absent exists"), ("m.tk", "ends in .html")]
)
def test_the_path_is_checked_before_anything_is_read(run, path, message):
    Path("m.tk").write_text("not a model")
    assert message in run("evaluate", "m.tk", "data", "--report", path, status=1).err
    assert Path("m.tk").read_text() == "not a model"
