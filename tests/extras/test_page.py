"""The review page in headless Chromium, used as a reader would, at the widths of a desktop and of a phone."""

import io
import itertools
import os
import re
import shutil
import signal
import zipfile
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

import monai_climat
from monai_climat.metrics.wording import chance
from tests.export.sources import write_dicom
from tests.extras.servers import app_over, film_of_both_knees, make_studies, start
from tests.extras.test_server_answers import KNEE, later_visit
from tests.platform.trained import train, trained

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
TIMEOUT = 30_000
expect.set_options(timeout=TIMEOUT)
MODELS = ["knee_oa", "chest_report"]
MARKUP = "<img src=x onerror=document.title='run'>"
JARGON = re.compile(r"\brow \d|--\w|[Mm]ask|/studies|/tmp|the input|Failed to fetch")
SCREENS = {
    "desktop": {"viewport": {"width": 1440, "height": 900}},
    "phone": {"viewport": {"width": 375, "height": 740}, "has_touch": True},
}
numbers = itertools.count()
on_one_screen = pytest.mark.parametrize("reader", ["desktop"], indirect=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    make_studies(folder / "studies", people=8)
    server = start(folder, MODELS)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


class Reader:
    """A person at one tab."""

    def __init__(self, context, server):
        self.server = server
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT)

    def open(self, id, model="knee_oa", **place):
        self.page.goto(f"{self.server.url}/#{urlencode({'model': model, 'study': id, **place})}")
        expect(self.page.locator("#title")).to_have_text(id)
        self.settle()
        return self.page

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]", state="attached")

    def click(self, selector):
        self.page.click(selector)
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def show_worklist(self):
        if not self.page.is_visible("#worklist"):
            self.click("#show-worklist")

    def show_tools(self):
        if not self.page.is_visible("#tools"):
            self.click("#show-tools")

    def choose(self, id):
        self.show_worklist()
        self.click(f"#rows button[title='{id}']")

    def upload(self, name, file):
        self.page.set_input_files("#upload", {"name": name, "mimeType": "image/png", "buffer": file.read_bytes()})
        self.settle()

    def text(self, selector):
        return self.page.inner_text(selector)

    def grade(self):
        return self.page.evaluate("document.querySelector('[name=kl]:checked')?.value")

    def download(self, name):
        with self.page.expect_download() as started:
            self.click(f"[data-file='{name}']")
        return started.value.path()


@pytest.fixture(params=SCREENS)
def reader(request, browser, server):
    signed_in = {"origin": server.url, "localStorage": [{"name": "monai-climat setting reader", "value": '"Ada"'}]}
    context = browser.new_context(**SCREENS[request.param], storage_state={"origins": [signed_in]})
    errors = []
    addresses = []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: addresses.append(request.url))
    reader = Reader(context, server)
    yield reader
    assert not errors
    assert all(address.startswith((server.url, "blob:")) for address in addresses)
    assert reader.page.title() == "monai-climat"
    assert reader.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not JARGON.search(reader.text("body"))
    context.close()


def new_studies(server, kind, count=2):
    """Images that no other test has touched, in a folder of their own. Returns its name and their ids."""
    name = f"set{next(numbers):02}"
    (server.studies / name).mkdir()
    sources = sorted(server.studies.glob("images/*_R_*.png" if kind == "knee" else "chests/*.png"))
    for index in range(count):
        shutil.copy(sources[index], server.studies / name / f"{index}.png")
    server.request("GET", "/datastore/image/info", params={"image": f"{name}/0.png"})
    return name, [f"{name}/{index}.png" for index in range(count)]


def stored(server, id):
    return server.request("GET", "/datastore/label/info", params={"label": id, "tag": "final"}).json()


@contextmanager
def frozen(server):
    """The server accepts requests and answers none until the block ends."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def greys(page, pane="#today"):
    script = "c => [c.width, c.height, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]"
    width, height, data = page.locator(f"{pane} canvas.image").evaluate(script)
    return np.reshape(data, (height, width, 4))[..., 0]


def test_the_original_image_comes_first_with_its_side_and_an_earlier_visit(reader, server):
    visit = later_visit(server)
    page = reader.open(visit["image"])
    original = np.asarray(Image.open(server.studies / visit["image"]), float)
    original = 255 * (original - original.min()) / np.ptp(original)
    np.testing.assert_allclose(greys(page), original, atol=1)
    assert reader.text("#today .mark.left") == visit["side"]
    assert reader.text("#prior figcaption").startswith("Earlier · year ")
    assert not np.array_equal(greys(page, "#prior"), greys(page))
    assert not page.is_visible("#today .map")

    reader.show_tools()
    page.locator("#width").fill("0.5")
    np.testing.assert_allclose(greys(page), (2 * original - 127.5).clip(0, 255), atol=1)
    fitted = page.locator("#today .stage").bounding_box()
    reader.click("#zoom-in")
    zoomed = page.locator("#today .stage").bounding_box()
    assert zoomed["width"] == pytest.approx(1.4 * fitted["width"], abs=1)
    page.hover("#today")
    page.mouse.down()
    pane = page.locator("#today").bounding_box()
    page.mouse.move(pane["x"] + pane["width"] / 2 + 20, pane["y"] + pane["height"] / 2)
    page.mouse.up()
    assert page.locator("#today .stage").bounding_box()["x"] == pytest.approx(zoomed["x"] + 20, abs=1.5)

    reader.click("#overlay")
    assert page.locator("#today .map").bounding_box() == page.locator("#today .image").bounding_box()
    reader.press("o", "f")
    assert not page.is_visible("#today .map")
    assert page.locator("#today .stage").bounding_box()["width"] == pytest.approx(fitted["width"], abs=1)


def test_knees_are_read_by_keys_and_a_reload_keeps_the_place(reader, server):
    name, ids = new_studies(server, "knee", 3)
    page = reader.open(ids[0], search=name)
    done = int(page.text_content("#counts").split()[0])
    page.fill("#reader", "")
    reader.press("Escape", "Enter")
    assert "Choose a grade first" in reader.text("#notices")
    reader.press("3", "r", "Enter")
    assert "Enter your name" in reader.text("#notices")
    page.keyboard.type(MARKUP)
    reader.press("Enter", "Enter")
    assert reader.text("#title") == ids[1]
    assert {"kl": "3", "side": "R", "reader": MARKUP}.items() <= stored(server, ids[0]).items()
    reader.press("l", "0", "Enter")

    reader.reload()
    assert (reader.text("#title"), page.input_value("#search")) == (ids[2], name)
    reader.show_worklist()
    assert reader.text("#counts").startswith(f"{done + 2} done")
    assert page.locator("#rows .done").all_inner_texts() == ["✓ R 3", "✓ L 0", ""]
    page.select_option("#status-filter", "left")
    expect(page.locator("#rows button")).to_have_count(1)


def test_an_unsent_edit_survives_next_choosing_uploading_and_reloading(reader, server):
    name, (first, second) = new_studies(server, "chest")
    page = reader.open(first, "chest_report", search=name)
    text = f"A 1.5 cm nodule is in the left lung. {MARKUP}"
    page.fill("#report", text)
    steps = [
        lambda: reader.click("#next"),
        lambda: reader.choose(second),
        lambda: reader.upload(f"{name} {MARKUP}.png", server.studies / "chests/5.png"),
        lambda: (reader.reload(), reader.click("#next")),
    ]
    for leave in steps:
        leave()
        assert reader.text("#title") != first
        assert page.input_value("#report") != text
        reader.choose(first)
        assert page.input_value("#report") == text
    assert "Not submitted yet" in reader.text("#label-state")
    assert not stored(server, first)

    reader.click("#submit")
    assert stored(server, first)["report"] == text
    assert reader.text("#label-state").startswith("Submitted by Ada")
    page.fill("#report", f"{text} No effusion.")
    assert "Submitted" not in reader.text("#label-state")
    reader.click("#discard")
    assert page.input_value("#report") == text


def test_a_slow_refusal_is_shown_and_keeps_its_text_after_next(reader, server):
    name, (first, second) = new_studies(server, "chest")
    page = reader.open(first, "chest_report", search=name)
    page.fill("#report", "Unchanged.")
    with frozen(server):
        page.click("#submit")
        page.click("#next")
        assert reader.text("#label-state") == "Sending…"
    reader.settle()
    assert reader.text("#title") == second
    assert re.search(f"{first} was not submitted.*comparison", reader.text("#notices"))
    reader.click("#notices button:text('Open')")
    assert page.input_value("#report") == "Unchanged."
    assert "sees no earlier study" in reader.text("#label-state")

    # What is typed while a submission is on its way is neither lost nor called submitted.
    page.fill("#report", "The heart is enlarged.")
    with frozen(server):
        page.click("#submit-next")
        page.fill("#report", "The heart is enlarged. No effusion.")
    reader.settle()
    assert stored(server, first)["report"] == "The heart is enlarged."
    assert (reader.text("#title"), reader.text("#notices")) == (first, "")
    assert page.input_value("#report").endswith("No effusion.")
    assert "Not submitted yet" in reader.text("#label-state")


def test_the_forecast_follows_the_inputs_and_tried_values_are_not_stored(reader, server):
    _, (id, _) = new_studies(server, "knee")
    page = reader.open(id)
    for field in ("side", "kl"):
        page.check(f"[name={field}][value='{KNEE[field]}']")
    for field in ("sex", "injury", "surgery"):
        page.select_option(f"[name={field}]", str(KNEE[field]))
    page.get_by_label("Age (years)").fill(str(KNEE["age"]))
    reader.settle()
    with frozen(server):
        page.get_by_label("BMI").fill(str(KNEE["bmi"]))
        assert reader.text("#answer-state") == "out of date, updating…"
    reader.settle()
    expected = monai_climat.load(trained("knee_oa")).predict(KNEE | {"image": str(server.studies / id)}).iloc[-1]
    shown = page.locator("#result tbody td:last-child").all_inner_texts()
    assert shown == [chance(expected[f"p_{grade}"]) for grade in ("0-1", "2", "3", "4")]
    assert reader.text("#answer-state") == "with tried values"

    page.fill("#horizon", "18")
    expect(page.locator("#result thead th")).to_have_text(["KL grade", "Today", "1 year", "18 months", "2 years"])

    page.fill("[name=age]", "6100")
    reader.settle()
    assert "Age (years) '6100'" in reader.text("#refusal")
    assert not page.locator("#result table").count()
    page.fill("[name=age]", "61")
    page.fill("[name=bmi]", "-5")
    reader.click("#submit")
    assert "bmi" not in stored(server, id)
    reader.click("#save-values")
    assert "cannot be negative" in reader.text("#values-state")
    page.fill("[name=bmi]", "31")
    reader.click("#save-values")
    values = server.request("GET", "/datastore/image/info", params={"image": id}).json()["values"]
    assert (values["bmi"], values["kl"], reader.text("#answer-state")) == ("31", "2", "")

    with frozen(server):
        page.select_option("#model", "chest_report")
        assert not page.is_visible("#result table")
        assert reader.text("#model-line").startswith("Answering: chest_report")
    reader.settle()


@on_one_screen
def test_a_new_case_is_forecast_from_values_alone_and_never_submitted(reader, server):
    page = reader.open(later_visit(server)["image"])
    reader.click("#new-case")
    reader.press("2")
    expected = monai_climat.load(trained("knee_oa")).predict(dict.fromkeys(KNEE) | {"kl": 2}).iloc[-1]
    assert page.locator("#result tbody td:last-child").last.inner_text() == chance(expected["p_4"])
    assert page.is_disabled("#submit")
    assert not page.is_visible("#today canvas.image")


def test_a_study_that_fails_to_load_shows_nothing_of_the_last(reader, server):
    name, (first, second) = new_studies(server, "knee")
    page = reader.open(first, search=name, knee="R")
    assert page.is_visible("#result table")
    page.route("**/page/study?*", lambda route: route.abort())
    reader.choose(second)
    assert reader.text("#title") == second
    assert "could not be opened" in reader.text("#load-error")
    assert not any(map(page.is_visible, ["#result table", "#today canvas.image"]))
    assert page.is_disabled("#submit")
    page.unroute("**/page/study?*")
    reader.click("#retry")
    assert page.is_visible("#today canvas.image")


def test_both_knees_of_a_film_are_graded_shown_again_and_withdrawn(reader, server):
    name, _ = new_studies(server, "knee", 1)
    id = f"{name}/film.png"
    film_of_both_knees(server.studies / id)
    page = reader.open(id, search=name)
    assert page.locator("#today .mark").all_inner_texts() == ["R", "L"]
    reader.reload()
    reader.press("1", "Enter")
    assert (reader.text("#title"), page.is_checked("[name=side][value=L]"), reader.grade()) == (id, True, None)
    reader.press("4", "Enter")
    assert reader.text("#title") != id

    reader.reload()
    reader.choose(id)
    assert page.locator("#sides small").all_inner_texts() == ["✓ 1", "✓ 4"]
    assert reader.grade() == "1"
    reader.press("l")
    assert reader.grade() == "4"
    reader.click("#withdraw")
    assert (reader.grade(), stored(server, id)["side"]) == (None, "R")
    assert page.locator("#history span").all_inner_texts() == [
        "Left · Withdrew the label",
        "Left · KL grade 4",
        "Right · KL grade 1",
    ]


def test_neither_a_second_tab_nor_a_second_server_replaces_a_label_unseen(reader, server):
    _, (id, _) = new_studies(server, "knee")
    other_tab = Reader(reader.page.context, server)
    for tab, key in ((reader, "2"), (other_tab, "3")):
        tab.open(id, knee="R")
        tab.press(key)
    other_tab.click("#submit")
    reader.press("Enter", "Enter")
    assert "Ada submitted KL grade 3 after you opened" in reader.text("#label-state")
    assert (reader.text("#title"), reader.grade(), stored(server, id)["kl"]) == (id, "2", "3")
    reader.click("#replace")
    assert [entry["kl"] for entry in stored(server, id)["history"]] == ["3", "2"]
    other_tab.page.close()

    reader.press("1")
    second_server = app_over(server.studies, "knee_oa").datastore()
    second_server.save_label(id, "mask.nii.gz", "final", {"kl": 4, "side": "R", "reader": "Bo"})
    reader.click("#submit")
    assert "Bo submitted KL grade 4" in reader.text("#label-state")
    reader.click("#discard")
    assert (reader.grade(), reader.text("#notices")) == ("4", "")


def test_a_refused_upload_is_no_study_until_the_reader_insists_and_can_then_be_graded(reader, server):
    name, _ = new_studies(server, "knee", 1)
    write_dicom(server.studies / f"{name}/0.png", server.folder / "knee.dcm", ImageLaterality="R")
    write_dicom(server.studies / "chests/1.png", server.folder / "scan.dcm", Modality="NM")
    page = reader.open(f"{name}/0.png", search=name)
    reader.upload(f"{name}-knee.dcm", server.folder / "knee.dcm")
    reader.press("2")
    reader.click("#submit")
    reader.upload(f"{name}-A.dcm", server.folder / "scan.dcm")
    assert "was not added. The model knee_oa refuses this image" in reader.text("#notices")
    assert not (server.studies / f"{name}-A.dcm").exists()

    page.click("#notices button:text('Add it anyway')")
    expect(page.locator("#title")).to_have_text(f"{name}-A.dcm")
    reader.settle()
    reader.press("l", "1")
    assert "The model refuses this image" in reader.text("#refusal")
    assert greys(page).any()
    reader.click("#submit")
    assert stored(server, f"{name}-A.dcm")["kl"] == "1"
    reader.choose(f"{name}-knee.dcm")
    assert reader.grade() == "2"


def test_a_sentence_and_its_region_light_each_other_up(reader, server):
    def with_known_sentences(route):
        rows = [
            {"sentence": "A left effusion.", "finding": "pleural_effusion", "box": [0.6, 0.7, 0.3, 0.2]},
            {"sentence": "The heart is enlarged.", "finding": "cardiomegaly", "box": [0.3, 0.3, 0.3, 0.3]},
        ]
        sentences = [row | {"state": "present", "probability": 0.8} for row in rows]
        route.fulfill(json=route.fetch().json() | {"sentences": sentences})

    reader.page.route("**/infer/*", with_known_sentences)
    page = reader.open("chests/7.png", "chest_report")
    assert reader.text("#sentences li small >> nth=0") == "Pleural effusion 80%"
    page.hover("#sentences li >> nth=0")
    region = page.locator(".region.lit").bounding_box()
    image = page.locator("#today .image").bounding_box()
    assert region["x"] == pytest.approx(image["x"] + 0.6 * image["width"], abs=1)
    assert region["height"] == pytest.approx(0.2 * image["height"], abs=1)
    reader.press("o")
    page.hover(".region >> nth=1")
    assert reader.text("#sentences li.lit span") == "The heart is enlarged."


@on_one_screen
def test_corrections_download_as_a_table_that_trains_and_as_reports(reader, server, tmp_path):
    visits = pd.read_csv(server.studies / "visits.csv").query("time == 0 and side == 'L'")
    second_server = app_over(server.studies, "knee_oa").datastore()
    for image in visits["image"]:
        second_server.save_label(image, "mask.nii.gz", "final", {"kl": 4})
    second_server.save_label("chests/9.png", "mask.nii.gz", "final", {"kl": 4, "side": "R"})
    source = write_dicom(server.studies / "chests/2.png", server.studies / "chest.dcm", PatientID="C1")
    page = reader.open("chest.dcm", "chest_report")
    draft = page.input_value("#report")
    page.fill("#report", "A nodule is in the right lung.")
    reader.click("#submit")
    reader.click("#show-downloads")
    with zipfile.ZipFile(reader.download("reports.zip")) as archive:
        index = pd.read_csv(archive.open("index.csv")).set_index("study")
        report = pydicom.dcmread(io.BytesIO(archive.read(index.loc["chest.dcm", "file"])))
    texts = [element.value for element in report.iterall() if element.keyword in ("TextValue", "PersonName")]
    assert {"A nodule is in the right lung.", "Ada^"} <= set(map(str, texts))
    assert draft not in texts
    assert report.StudyInstanceUID == source.StudyInstanceUID
    history = pd.read_csv(reader.download("history.csv")).query("study == 'chest.dcm'")
    assert history[["reader", "value"]].to_numpy().tolist() == [["Ada", "A nodule is in the right lung."]]

    reader.press("Escape")
    page.select_option("#model", "knee_oa")
    reader.click("#show-downloads")
    table = shutil.copy(reader.download("table.csv"), tmp_path / "corrections.csv")
    assert "chests/9.png · Right: It cannot be trained on." in reader.text("#download-state")
    rows = pd.read_csv(table).set_index("image")
    assert rows.loc[[str(server.studies / image) for image in visits["image"]], "kl"].eq(4).all()
    assert (train("knee_oa", tmp_path / "run", cohort=str(table), folds=1) / "models/model.pt").is_file()


def test_fine_tuning_shows_its_needs_progress_and_outcome_also_after_a_reload(reader, server):
    """The server's own process is tested with the API. Here the test leaves in the folder what that would."""
    app = app_over(server.studies, "chest_report")
    task = app.fine_tunings["chest_report"]
    page = reader.open("chests/8.png", "chest_report")
    assert "as it was trained" in reader.text("#model-line")
    reader.click("#show-tuning")
    assert re.search(r"Label \d more to reach the 8", reader.text("#tuning-needs"))
    assert page.is_disabled("#train")

    run = task.model.folder / "runs/0123456789ab"
    shutil.copytree(trained("chest_report"), run / "bundle", dirs_exist_ok=True)
    (run / "history.csv").write_text("stage,epoch\nstudent,3\n")
    with pytest.importorskip("filelock").FileLock(task.lock_file):
        task._report("Training.", run=str(run), epochs=10)
        reader.reload()
        reader.click("#show-tuning")
        assert "epoch 3 of 10" in reader.text("#tuning-state")
        assert page.locator("#tuning-progress").evaluate("bar => bar.value") == 0.3
        with page.expect_request("**/infer/*"):  # the draft on screen is asked of the new model
            task.model.adopt(run / "bundle")
            task.state_file.write_text('{"message": "The fine-tuned model is now in use.", "finished_at": 1}')
    reader.reload()
    assert "(0123456789ab), fine-tuned" in reader.text("#model-line")
    assert "is now in use" in page.text_content("#tuning-state")
    (task.model.folder / "current.json").unlink()


@pytest.fixture
def many_studies(server):
    (server.folder / "many").mkdir()
    for number in range(10_000):
        os.link(server.studies / f"chests/{number % 10}.png", server.folder / f"many/{number:05}.png")
    (server.folder / "many").rename(server.studies / "many")
    server.request("GET", "/datastore/image/info", params={"image": "many/00000.png"})
    yield
    shutil.rmtree(server.studies / "many")


@on_one_screen
def test_the_last_of_10000_studies_is_reached_by_scrolling_and_by_search(many_studies, reader):
    page = reader.open("many/00000.png", "chest_report", search="many/")
    assert "10,000 studies listed" in reader.text("#counts")
    page.locator("#scroller").evaluate("list => list.scrollTop = list.scrollHeight")
    reader.choose("many/09999.png")
    assert page.locator("#rows button").count() <= 100
    reader.reload()
    expect(page.locator("#rows [aria-current=true]")).to_be_in_viewport()
    page.fill("#search", "07777")
    expect(page.locator("#rows b")).to_have_text(["many/07777.png"])


def write_damaged_jpeg_dicom(picture, path):
    """A DICOM file whose JPEG header is damaged in a way that makes some decoders abort the process."""
    dataset = write_dicom(picture, path)
    stream = io.BytesIO()
    Image.open(picture).save(stream, "JPEG")
    damaged = bytearray(stream.getvalue())
    frame_header = damaged.index(b"\xff\xc0")
    damaged[frame_header + 2 : frame_header + 12] = b"\xff" * 10
    dataset.PixelData = encaps.encapsulate([bytes(damaged)])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.save_as(path, enforce_file_format=True)


@on_one_screen
def test_a_stopped_server_loses_no_edit_and_a_damaged_dicom_costs_only_its_study(reader, server, browser):
    """Two faults and both widths share this test, because starting the server again takes seconds."""
    phone = Reader(browser.new_context(**SCREENS["phone"]), server)
    name, ids = new_studies(server, "chest", 3)
    damaged = f"{name}/damaged.dcm"
    write_damaged_jpeg_dicom(server.studies / ids[0], server.studies / damaged)

    def try_the_damaged_study():
        reader.open(damaged, "chest_report", search=name)
        assert f"The image cannot be shown. {damaged}" in reader.text("#today")
        assert damaged in reader.text("#refusal")
        assert reader.open(ids[2], "chest_report", search=name).locator("#result .bars").count()

    try_the_damaged_study()
    counts = server.request("POST", "/scoring/uncertainty?run_sync=true", json={"model": "chest_report"}).json()
    assert min(counts["chest_report"]["scored"], counts["chest_report"]["unanswerable"]) > 0
    tabs = {ids[0]: reader, ids[1]: phone}
    for id, tab in tabs.items():
        tab.open(id, "chest_report", search=name).fill("#report", f"The heart is enlarged in {id}.")
        tab.page.fill("#reader", "Ada")
    assert server.stop() == 0
    for id, tab in tabs.items():
        tab.click("#submit")
        assert "The server cannot be reached. Your edit is kept." in tab.text("#label-state")
        tab.choose(ids[2])
        tab.choose(id)
        assert tab.page.input_value("#report") == f"The heart is enlarged in {id}."

    server.process = start(server.folder, MODELS, port=int(server.url.rpartition(":")[2])).process
    for id, tab in tabs.items():
        tab.click("#submit")  # waits until the page has noticed that the server is back
        assert stored(server, id)["report"] == f"The heart is enlarged in {id}."
        expect(tab.page.locator("#notices")).to_be_empty()
    phone.page.context.close()
    try_the_damaged_study()
