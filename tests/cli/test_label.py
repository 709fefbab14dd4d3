import json
import signal
import urllib.request
import webbrowser

import pytest
from PIL import Image

from taxokern.cli import main


def test_label_serves_until_it_is_interrupted(tmp_path, monkeypatch, capsys):
    (photos := tmp_path / "photos").mkdir()
    Image.new("RGB", (40, 40), "red").save(photos / "a.png")
    (features := tmp_path / "features.toml").write_text('features = [{family = "HoG"}]')
    labels, opened = tmp_path / "labels.csv", []

    def answer_and_stop(address):
        opened.append(address)
        body = json.dumps({"answers": [{"id": "a.png", "labels": ["red"]}]}).encode()
        headers = {"Content-Type": "application/json"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{address}api/answers", body, headers)).close()
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", answer_and_stop)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="0"):
        main(["label", str(photos), "--labels", str(labels), "--features", str(features)])
    printed = capsys.readouterr()
    assert printed.out.split() == opened
    assert "has the labels of 1 photo" in printed.err
    assert labels.read_text() == "file,label\na.png,red\n"
