import io
import json
import threading
import time
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image

import taxokern
from taxokern import Views
from taxokern.labelling._photos import Photos
from taxokern.workflows._options import ImageOptions, Options


def ids(grid, why=None):
    return [tile["id"] for tile in grid["photos"] if why in (None, tile["why"])]


def label_some(served, n=4):
    served.answer({name: c for name, c in served.truth.items() if int(name[-6:-4]) < n})
    served.settled()


def test_following_the_grids_labels_the_pile_with_few_actions(served):
    first = served.call("grid")
    assert first["label"] is None
    assert len({served.truth[name] for name in ids(first)}) == 1 < len(ids(first))
    assert not served.labels.exists()
    actions = 0
    while (grid := served.call("grid"))["photos"]:
        right = [
            t["ticked"] and grid["label"] in (None, served.truth[t["id"]]) for t in grid["photos"]
        ]
        actions += 1 + right.count(False)
        served.answer({name: served.truth[name] for name in ids(grid)})
        state = served.settled()
    assert actions <= 20
    assert [(c["name"], c["count"]) for c in state["classes"]] == [
        ("red", 30), ("orange", 16), ("blue", 11), ("teal", 3)
    ]  # fmt: skip
    assert state["accuracy"] is None  # the model chose all of them


def test_a_class_without_labels_is_offered_as_unfamiliar(served):
    served.answer({f"{c}-0{n}.png": c for c in ("red", "orange", "blue") for n in range(4)})
    served.settled()
    grid = served.call("grid")
    assert {served.truth[name] for name in ids(grid, "likely")} == {grid["label"]}
    assert ids(grid, "unfamiliar")[0].startswith("teal")


def test_rejected_and_skipped_photos_are_not_written_and_come_last(served):
    label_some(served)
    before, grid = served.labels.read_bytes(), served.call("grid")
    wrong, skipped, *_ = ids(grid, "likely")
    served.answer({}, label=grid["label"], rejected=[wrong], skipped=[skipped])
    assert served.labels.read_bytes() == before
    assert wrong not in ids(served.call("grid", label=grid["label"]), "likely")
    order = []
    while names := ids(served.call("grid")):
        order += names
        served.answer({name: served.truth[name] for name in names})
    assert order[-1] == skipped
    assert wrong in order


def test_accuracy_counts_only_the_random_sample_and_outlives_a_restart(served, start):
    label_some(served)
    sample = ids(served.call("grid", queue="random", size=10))
    chosen = next(n for n in served.truth if n not in sample and n.startswith("red-2"))
    answers = {name: served.truth[name] for name in [*sample, chosen]}
    answers[sample[0]] = "a class that only this photo has"
    answers[sample[1]] = "warm" if answers[sample[1]] in ("red", "orange") else "cold"
    served.answer(answers, queue="random")
    expected = {"checked": 10, "right": 9, "low": 0.596, "high": 0.982}  # Wilson's, from a table
    assert served.settled()["accuracy"] == pytest.approx(expected, abs=1e-3)
    assert start().settled()["accuracy"] == pytest.approx(expected, abs=1e-3)


def test_a_wrong_label_is_doubted_until_it_is_confirmed(served, start):
    label_some(served, 8)
    served.answer({"red-20.png": "blue"})
    served.settled()
    [tile] = served.call("grid", queue="doubtful")["photos"]
    assert (tile["id"], tile["labels"], tile["guesses"][0]) == ("red-20.png", ["blue"], "red")
    served.answer({"red-20.png": "blue"}, queue="doubtful", was=["blue"])
    (served := start()).settled()
    assert ids(served.call("grid", queue="doubtful")) == []


def test_more_like_this(served):
    served.answer({"teal-00.png": "Teal"})  # the checklist's spelling wins
    grid = served.call("grid", queue="similar", photo="teal-00.png")
    assert grid["label"] == "teal"
    assert sorted(t["id"] for t in grid["photos"] if t["ticked"]) == ["teal-01.png", "teal-02.png"]


def test_the_checklist_has_groups_and_new_classes(served):
    served.answer({"red-00.png": "<b>new</b>"})
    names = {e["name"]: (e["parent"], e["coarse"]) for e in served.call("checklist")["names"]}
    assert (names["red"], names["warm"][1], names["<b>new</b>"]) == (
        ("warm", False),
        True,
        ("", False),
    )


def test_undo_restores_the_file_and_shows_the_batch_again(served):
    served.answer({"red-00.png": "red"})
    before = served.labels.read_bytes()
    served.answer({"red-00.png": "blue"}, was=["red"])
    served.answer({"blue-00.png": "blue"}, label="blue")
    assert ids(served.call("undo", {})["grid"], "likely") == ["blue-00.png"]
    assert served.call("undo", {})["undone"] == ["red-00.png"]
    assert served.labels.read_bytes() == before
    assert served.call("undo", {})["state"]["can_undo"] is False
    assert served.labels.read_text() == "file,label\n"


def test_a_second_tab_cannot_overwrite_what_it_did_not_see(served):
    served.answer({"red-00.png": "red"})
    reply = served.answer({"red-00.png": "blue", "blue-00.png": "blue"})
    assert (reply["saved"], reply["conflicts"]) == (1, [{"id": "red-00.png", "labels": ["red"]}])
    assert served.labels.read_text() == "file,label\nred-00.png,red\nblue-00.png,blue\n"


def test_labelling_goes_on_during_extraction_and_after_it_fails(start):
    go_on, calls = threading.Event(), []

    def extract(paths):
        if calls:
            go_on.wait()
            raise MemoryError("no room")
        calls.append(paths)
        return Views({"noise": np.random.default_rng(0).normal(size=(len(paths), 50))})

    served = start(extract)
    while not (names := ids(served.call("grid"))):
        time.sleep(0.01)
    state = served.answer({names[0]: "red"})["state"]
    assert (state["extracting"], state["ready"], state["labelled"]) == (True, 32, 1)
    with pytest.warns(UserWarning, match="no room"):  # noqa: PT031
        go_on.set()
        assert served.settled()["notices"] == ["Extracting features failed: MemoryError: no room"]
    assert ids(served.call("grid"))


def test_requests_that_are_not_the_pages_own_are_refused(served):
    parts, answer = urlsplit(served.address), {"answers": [{"id": "red-00.png", "labels": ["x"]}]}
    origin = f"http://{parts.netloc}"
    assert parts.hostname == "127.0.0.1"
    for route, body in ("", None), ("thumbnail?photo=red-00.png", None), ("api/answers", answer):
        for base in f"{origin}/", f"{origin}/wrong/", f"{served.address[:-2]}/":
            assert served.request(route, body, base=base)[0] == 403
        for headers in (
            {"Origin": "http://other.invalid"},
            {"Origin": "null"},
            {"Host": "other.invalid"},
        ):
            assert served.request(route, body, headers)[0] == 403
    assert served.request("api/answers", answer, {"Content-Type": "text/plain"})[0] == 415
    assert not served.labels.exists()
    assert served.request("api/answers", answer, {"Origin": origin})[0] == 200


def test_only_the_photos_in_the_folder_are_served(pile, start):
    Image.new("RGB", (8, 8)).save(private := pile.with_name("private.png"))
    (pile / "red-90.png").symlink_to(private)
    (pile / "red-91.png").symlink_to(pile / "red-00.png")
    served = start()
    assert "Left out 1 photo behind links" in served.settled()["notices"][0]
    (pile / "red-05.png").unlink()
    (pile / "red-05.png").symlink_to(private)
    for name in "../private.png", str(private), "red-90.png", "red-05.png", "../labels.csv", "":
        assert served.request(f"photo?photo={quote(name)}")[0] == 404
    assert served.request("static/..%2F_server.py")[0] == 404
    status, jpeg = served.request("thumbnail?photo=red-91.png")
    assert status == 200
    assert Image.open(io.BytesIO(jpeg)).getpixel((5, 5)) == pytest.approx((200, 30, 30), abs=3)


def test_a_large_photo_is_upright_and_keeps_its_detail(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (900, 600)).save(tmp_path / "a.jpg", exif=exif)
    sizes = [Image.open(io.BytesIO(Photos(tmp_path).jpeg(0, side))).size for side in (150, 2048)]
    assert sizes == [(100, 150), (600, 900)]


def test_malformed_answers_get_a_message_and_save_nothing(served):
    good = {"id": "red-00.png", "labels": ["red"]}
    for bad in (
        "x",
        {"id": 3},
        {"id": "red-01.png"},
        *({"id": "red-01.png", "labels": [n]} for n in (" ", 7, "a\0")),
    ):
        status, content = served.request("api/answers", {"answers": [good, bad]})
        assert status in (400, 404)
        assert json.loads(content)["error"]
    assert served.request("api/grid?size=0")[0] == served.request("api/grid?queue=x")[0] == 400
    assert not served.labels.exists()


def test_the_button_fits_coarse_answers_and_new_classes(pile, start):
    (features := pile.with_name("features.toml")).write_text('features = [{family = "HoC"}]')
    served = start(options=Options(images=ImageOptions(features=str(features))))
    (earlier := pile.with_name("labels.tk")).write_text("an earlier model")
    assert served.request("api/fit", {})[0] == 400
    answers = {f"{c}-0{n}.png": c for c in ("red", "orange", "blue") for n in range(3)}
    served.answer(answers | {"red-09.png": "warm", "teal-00.png": "=new", "teal-01.png": "=new"})
    served.call("fit", {})
    while (fit := served.call("state")["fit"])["state"] == "running":
        time.sleep(0.1)
    assert fit["state"] == "done", fit["message"]
    assert "lacks '=new'" in fit["message"]
    assert sorted(taxokern.load(fit["path"]).classes_) == ["=new", "blue", "orange", "red"]
    assert earlier.read_text() == "an earlier model"
