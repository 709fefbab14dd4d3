"""The labelling page as a person meets it: in headless Chromium, against the real server."""

import csv

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

MARKUP = "<img src=x onerror=alert(1)>"
LAPTOP = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}


class Page:
    def __init__(self, browser, served):
        self.browser, self.served = browser, served

    def load(self):
        self.browser.get(self.served.address)
        self.wait_for("#sheet[aria-busy=false] .photo")

    def read(self, selector, field="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return self.browser.execute_script(script, selector, field)

    def wait_for(self, selector, text=""):
        wait = WebDriverWait(self.browser, 30, poll_frequency=0.03)
        wait.until(lambda _: any(text in found for found in self.read(selector)), selector + text)

    def settle(self, status=""):
        self.wait_for("main:has(#sheet[aria-busy=false]):not(:has(.saving)) #status", status)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()

    def photos(self, selector=".photo"):
        return self.read(f"{selector} img", "alt")

    def block(self, *patterns):
        self.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": patterns})

    def saved(self):
        """The labels in the file, which is read without the library."""
        if not self.served.labels.exists():
            return {}
        with self.served.labels.open(encoding="utf-8-sig", newline="") as file:
            return {row["file"]: row["label"] for row in csv.DictReader(file) if row["label"]}


@pytest.fixture
def page(browser, served):
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", LAPTOP)
    page = Page(browser, served)
    page.load()
    yield page
    page.block()
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_a_cluster_is_named_without_its_unticked_photo_and_undone(page):
    odd, *rest = page.photos("[aria-checked=true]")
    assert rest
    page.click(".photo")
    page.press(Keys.ENTER, MARKUP)
    assert page.read("#options .note") == ["New class"]
    assert page.saved() == {}
    page.press(Keys.ENTER)
    page.settle(f"Saved {len(rest)} photo")
    assert page.saved() == dict.fromkeys(rest, MARKUP)
    assert page.read("#classes li > :first-child") == [f"{MARKUP}{len(rest)}"]
    assert page.read("img[src=x]") == []

    page.press("u")
    page.settle("Undid")
    assert page.saved() == {}
    assert set(page.photos()) - {odd} == set(rest)


def test_more_like_this_proposes_the_label_and_a_review_takes_it_back(page):
    first = page.photos()[0]
    page.press("n", "moth", Keys.ENTER)
    page.settle("Saved 1 photo: moth")
    page.press(Keys.LEFT, "m")
    page.wait_for("#sheet[aria-busy=false] h1", "Are these moth?")
    skipped, *accepted = page.photos("[aria-checked=true]")
    page.press("s", Keys.ENTER)
    page.settle(f"Saved {len(accepted)} photo")
    assert page.saved() == dict.fromkeys([first, *accepted], "moth")
    assert skipped not in page.saved()

    page.click("#classes button")
    page.wait_for("#sheet[aria-busy=false] h1", "Labelled as moth")
    wrong, *right = page.photos()
    page.press(Keys.SPACE, Keys.ENTER)
    page.settle("no label")
    assert page.saved() == dict.fromkeys(right, "moth")
    assert wrong in [first, *accepted]


def test_a_coarser_answer_and_several_labels(page):
    first, second = page.photos()[:2]
    page.press("n", "teal", Keys.ENTER)
    page.settle("Saved 1 photo: teal")
    page.press(Keys.LEFT, "g", Keys.ENTER)
    page.settle("Saved 1 photo: cold")
    assert page.saved() == {first: "cold"}
    page.press("n", "ora")
    page.click("#options button")
    page.press("blu", Keys.ENTER)
    page.settle("orange + blue")
    [tile] = page.served.call("grid", queue="labelled", label="blue")["photos"]
    assert (tile["id"], tile["labels"]) == (second, ["blue", "orange"])


def test_the_random_sample_doubtful_labels_and_copies(page):
    truth = page.served.truth
    labels = {name: colour for name, colour in truth.items() if name[-6:-4] < "09"}
    del labels["red-01.png"]
    page.served.answer(labels | {"red-05.png": "blue"})
    page.served.settled()

    page.press("q")
    page.wait_for("#sheet[aria-busy=false] .lead", "at random")
    first = page.photos()[0]
    page.press("1")
    page.settle("Saved 1 photo")
    assert page.saved()[first] == truth[first]
    page.wait_for("#accuracy-basis", "Right for 1 of 1 random photo")

    page.press("q")
    page.wait_for("#sheet[aria-busy=false] h1", "Are these labels right?")
    assert page.photos() == ["red-05.png"]
    assert page.read(".caption button")[:2] == ["1Keep blue", "2red"]
    page.press("2")
    page.settle("Saved 1 photo: red")

    page.press("q")
    page.wait_for("#sheet[aria-busy=false] h1", "copies")
    assert sorted(page.photos()) == ["red-00.png", "red-01.png"]
    page.press(Keys.ENTER)
    page.settle("Saved 2 photos")
    assert page.saved() == labels | {first: truth[first], "red-01.png": "red"}


def test_a_failed_save_and_a_lost_server_cover_the_page(page):
    first = page.photos()[0]
    page.block("*/api/answers")
    page.press("n", "moth", Keys.ENTER)
    page.wait_for("#problem[open]", "Your answer was not saved")
    assert page.read(".saved") == []
    assert page.saved() == {}
    page.block()
    page.click("#problem [value='Try again']")
    page.settle("Saved 1 photo")
    assert page.saved() == {first: "moth"}

    page.block("*/api/*")
    page.wait_for("#lost[open]")
    page.block()
    page.wait_for("#lost:not([open])")


def test_an_edit_in_a_spreadsheet_is_kept_until_it_is_overruled(page):
    first = page.photos()[0]
    page.served.labels.write_text(f"file,label\n{first},wasp\n", encoding="utf-8")
    page.press("n", "moth", Keys.ENTER)
    page.wait_for("#problem[open]", f"{first}: the file has wasp, and you said moth")
    assert page.saved() == {first: "wasp"}
    page.click("#problem [value='Use my answer']")
    page.settle("Saved 1 photo")
    assert page.saved() == {first: "moth"}


def test_zoom_follows_the_cursor_and_help_lists_the_keys(page):
    second = page.photos()[1]
    page.press("z", Keys.RIGHT, Keys.SPACE)
    assert page.read("#zoom[open] p") == [f"{second} · not ticked"]
    page.browser.execute_script("return document.querySelector('#zoom img').decode()")
    page.press(Keys.ESCAPE, "?")
    assert "More like this" in page.read("#help[open] dd")


def test_type_ahead_ranks_names_and_offers_a_new_class_last(page):
    script = """
        const { Checklist } = await import(new URL("static/checklist.js", location));
        const checklist = new Checklist(arguments[0]);
        const search = (typed) => checklist.search(typed, []).map(({ name }) => name);
        return [arguments[1].map(search), checklist.ancestors("Pieris rapae")];
    """
    fields = "name", "description", "parent", "coarse"
    rows = [
        ("Aporia", "Piéride du gaze", "Pieridae", True),
        ("Pieridae", "", "", True),
        ("Pieris", "", "Pieridae", True),
        ("Pieris rapae", "small white", "Pieris", False),
    ]
    names = [dict(zip(fields, row, strict=True)) for row in rows]
    found, ancestors = page.browser.execute_script(script, names, ["pier", "PIERIS", "white  p"])
    assert found == [
        ["Pieris rapae", "Pieridae", "Pieris", "Aporia", "pier"],
        ["Pieris", "Pieris rapae"],
        ["Pieris rapae", "white p"],
    ]
    assert ancestors == ["Pieris", "Pieridae"]
