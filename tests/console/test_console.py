import base64
import json
import re
import zipfile

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from gaitway_models.simulation import write_video
from tests.console.steps import choose_files, clip, downloaded, enter, fill_in, open_view, press
from tests.service.support import day, ok, walk

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
VIEWS = [
    "Participants",
    "Enrol",
    "Gallery",
    "Search",
    "Evaluate",
    "Calibrate",
    "Exports",
    "Keys",
    "Audit trail",
    "Settings",
]


@pytest.fixture(scope="module")
def two_walkers(tmp_path_factory):
    folder, halves = tmp_path_factory.mktemp("video"), []
    for person in (1, 2):
        write_video(folder / "half.mp4", person, 5, seconds=2.4, size=(448, 288), fps=12.5)
        with av.open(folder / "half.mp4") as half:
            halves.append([frame.to_ndarray(format="rgb24") for frame in half.decode(video=0)])
    with av.open(folder / "two.mp4", "w") as both:
        stream = both.add_stream("libx264", 12, width=896, height=288)
        for picture in np.concatenate(halves, axis=2):
            both.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        both.mux(stream.encode())
    return (folder / "two.mp4").read_bytes()


def search_with(page, content):
    open_view(page, "Search")
    choose_files(page, clip("probe.npz", content))
    fill_in(page, consent_reference="form-1")
    press(page, "Search")
    expect(page.get_by_role("heading", name="Search result")).to_be_visible()


def test_from_signing_in_to_a_withdrawal(page, server):
    dialog = page.get_by_role("dialog")
    page.goto("/")
    fill_in(page, key="wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    fill_in(page, key=server.key)
    press(page, "Sign in")
    page.get_by_role("link", name="Gaitway").click()
    press(page, "New study")
    fill_in(dialog, name="pilot", purpose="Knees", ethics_approval="EC-7", last_day=day(300))
    dialog.get_by_role("checkbox").check()
    press(dialog, "Create study")

    page.get_by_role("link", name="Add participants").click()
    press(page, "Add participants")
    fill_in(dialog, pseudonyms="\n".join(f"{person:03}" for person in range(1, 11)), consent_reference="form-1")
    dialog.get_by_label("May be used to train").check()
    press(dialog, "Add")
    expect(page.get_by_role("row")).to_have_count(11)
    press(page, "Change the consent of 002")
    fill_in(dialog, last_day_of_consent=day(9))
    press(dialog, "Save")
    expect(page.get_by_text("Expires in 9 days")).to_be_visible()

    open_view(page, "Enrol")
    for number, visit in enumerate(("may", "june")):
        choose_files(page, *(clip(f"{person:03}_{visit}.npz", walk(person, number)) for person in range(1, 11)))
        fill_in(page, visit=visit)
        press(page, "Enrol 10 clips")
    open_view(page, "Overview")  # The uploads go on.
    expect(page.get_by_role("row", name="002 Expires in 9 days")).to_be_visible()
    open_view(page, "Enrol")
    expect(page.get_by_text("20 enrolled", exact=True)).to_be_visible()
    stored = ok(server.http.get("/v1/studies/pilot/enrollments", params={"participant": "007"}))["items"]
    assert sorted(it["visit"] for it in stored) == ["june", "may"]

    search_with(page, walk(3, 0))
    expect(page.get_by_role("heading", name="Ranking only: this is not an identification")).to_be_visible()
    first = page.locator(".candidate").first
    expect(first.get_by_role("img", name="Walk:")).to_have_count(2)
    expect(first).to_contain_text(re.compile(r"003 · may.*silhouette \d.*body \d.*different-person pairs"))
    assert page.locator(".matched, .badge.good").count() == 0
    picture = "document.querySelector('.walk canvas').toDataURL()"
    still = page.evaluate(picture)
    press(page, "Play walks")
    assert any(page.evaluate(f"new Promise(requestAnimationFrame).then(() => {picture})") != still for _ in range(600))
    press(page, "Pause walks")

    open_view(page, "Calibrate")
    press(page, "Calibrate")
    expect(page.get_by_role("alert")).to_contain_text("needs 20 people, and there are 10")
    page.get_by_label("False matches per search").fill("10")
    press(page, "Calibrate")
    expect(page.get_by_role("heading", name="As the gallery grows")).to_be_visible()
    search_with(page, walk(3, 0))
    expect(page.get_by_role("heading", name="Match: 003")).to_be_visible()
    expect(page.locator(".matched")).to_have_count(1)
    found = page.url

    open_view(page, "Evaluate")
    press(page, "Run an evaluation")
    expect(page.get_by_role("img", name="CMC")).not_to_have_js_property("naturalWidth", 0)
    expect(page.get_by_role("img", name="DET")).to_have_count(2)
    assert "Evaluation: study" in downloaded(page, page, "Download the report").read_text()

    open_view(page, "Exports")
    assert len(zipfile.ZipFile(downloaded(page, page, "Export")).namelist()) == 21

    open_view(page, "Participants")
    press(page, "Withdraw 003")
    fill_in(dialog, type_003_to_confirm="004")
    press(dialog, "Withdraw and erase")
    expect(dialog.get_by_role("alert")).to_be_visible()
    fill_in(dialog, type_003_to_confirm="003")
    press(dialog, "Withdraw and erase")
    expect(page.get_by_role("dialog", name="Erasure receipt")).to_contain_text("sequences, taken by")
    assert json.loads(downloaded(page, dialog, "Download the receipt").read_text())["enrollments"] == 2
    page.keyboard.press("Escape")
    expect(page.get_by_role("row")).to_have_count(10)
    open_view(page, "Enrol")
    expect(page.get_by_text("18 enrolled", exact=True)).to_be_visible()
    page.goto(found)
    expect(page.locator(".verdict, .note.bad")).to_be_visible()
    assert page.get_by_role("heading", name="003").count() == 0

    open_view(page, "Audit trail")
    press(page, "Verify the chain")
    expect(page.get_by_text("is intact")).to_be_visible()
    assert "export.run" in downloaded(page, page, "Download CSV").read_text()

    open_view(page, "Settings")
    press(page, "Delete the study")
    fill_in(dialog, type_pilot_to_confirm="pilot")
    press(dialog, "Erase everything")
    expect(page.get_by_role("dialog", name="Erasure receipt")).to_contain_text("9 participants")
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", name="Studies")).to_be_visible()


def test_clicking_the_walker_and_trimming(page, server, two_walkers):
    study = server.study("crowded")
    study.add("P1")
    enter(page, server.key, study, "enroll")
    drop = """async (zone, files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of files) dataTransfer.items.add(new File([Uint8Array.fromBase64(text)], name));
        zone.dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }"""
    files = [["P1 two.mp4", two_walkers], ["P1-broken.mp4", b"not a video"], ["P10.mp4", b"whose?"]]
    page.locator(".drop").evaluate(drop, [[name, base64.b64encode(content).decode()] for name, content in files])
    press(page, "Enrol 3 clips")
    expect(page.get_by_text("Say whose walk this is")).to_have_count(1)
    expect(page.get_by_role("alert").filter(has_text="cannot be read")).to_contain_text("To film it again")
    press(page.get_by_role("alert").filter(has_text="Several people"), "Choose the walker")

    dialog = page.get_by_role("dialog")
    dialog.locator(".box", has_text="2").click()
    expect(dialog.get_by_role("button", name="Person 2")).to_have_attribute("aria-pressed", "true")
    target = dialog.get_by_label("Walker's box").input_value()
    seconds, *corners = map(float, re.split("[:,]", target))
    assert corners[0] > 448
    dialog.get_by_label("Start (seconds)").fill(f"{seconds + 0.1:g}")
    press(dialog, "Use this walk")
    expect(dialog.get_by_role("alert")).to_contain_text("outside the interval")
    dialog.get_by_label("Start (seconds)").clear()
    dialog.get_by_label("Position in the video").fill("2.2")
    press(dialog, "End here")
    press(dialog, "Use this walk")
    expect(page.get_by_text("1 ready · 1 enrolled · 1 refused")).to_be_visible()
    [enrollment] = ok(study.get("/enrollments"))["items"]
    assert 1.5 < enrollment["quality"]["seconds"] < 2.3

    open_view(page, "Search")
    choose_files(page, clip("two.mp4", two_walkers))
    press(page, "Choose the walker or trim")
    expect(dialog.locator("video")).to_have_js_property("readyState", 4)
    area = dialog.locator("video").bounding_box()
    dialog.get_by_label("Position in the video").fill(f"{round(seconds / 0.04) * 0.04:g}")
    for corner, action in zip(np.reshape(corners, (2, 2)), (page.mouse.down, page.mouse.up), strict=True):
        page.mouse.move(*(corner * area["width"] / 896 + (area["x"], area["y"])))
        action()
    drawn = re.split("[:,]", dialog.get_by_label("Walker's box").input_value())
    assert list(map(float, drawn[1:])) == pytest.approx(corners, abs=3)
    press(dialog, "Use this walk")
    fill_in(page, consent_reference="form-1", only_this_participant="P1")
    press(page, "Search")
    expect(page.get_by_role("heading", name="Verification")).to_be_visible()


def test_a_folder_names_participants_and_visits(page, server, tmp_path):
    study = server.study("folders")
    study.add("007")
    for path in ("007/week 1/a.npz", "007/week 1/._a.npz", "007/notes.txt"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(walk(1))
    enter(page, server.key, study, "enroll")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path)
    press(page, "Enrol 1 clip")
    expect(page.get_by_text("1 enrolled", exact=True)).to_be_visible()
    assert [(it["participant"], it["visit"]) for it in ok(study.get("/enrollments"))["items"]] == [("007", "week 1")]


def test_every_view_keeps_text_as_text_and_fits_a_phone(page, server):
    study = server.study("markup", purpose=MARKUP, approval=MARKUP)
    study.key(holder=MARKUP)
    for person in (1, 2):
        study.add(f"P{person}", reference=MARKUP, days=5)
        for number in (0, 1):
            study.enroll(f"P{person}", walk(person, number), visit=f"{number}{MARKUP}", tags=f"view:{number}{MARKUP}")
    study.run("evaluations")
    job = study.search(walk(1, 2), consent=MARKUP)
    page.set_viewport_size({"width": 360, "height": 740})
    enter(page, server.key, study, f"search/{job['id']}")
    for view in [None, "Overview", *VIEWS]:
        if view:
            open_view(page, view)
        expect(page.locator(".loading")).to_have_count(0)
        if view in (None, "Overview", "Participants", "Gallery", "Evaluate", "Keys"):
            expect(page.get_by_role("main")).to_contain_text(MARKUP)
        assert page.locator("main b, img[src=x], .note.bad").count() == 0, view
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
        unnamed = "all => all.filter(it => !it.hidden && !it.labels.length && !it.ariaLabel).length"
        assert page.locator("input, select, textarea").evaluate_all(unnamed) == 0, view


def test_a_key_by_keyboard_alone_and_its_revocation(page, server):
    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    study = server.study("keyboard")
    page.goto("/")
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type(f"{study.key('steward')}\n")
    expect(page.get_by_role("heading", name="keyboard")).to_be_focused()
    tab_to("Keys")
    expect(page.get_by_role("heading", name="Keys")).to_be_focused()
    tab_to("New key")
    page.keyboard.type("Lab desk\n")
    key = page.get_by_role("dialog", name="Key for Lab desk").get_by_label("Key", exact=True).input_value()
    page.keyboard.press("Escape")

    page.goto(f"/#key={key}")
    expect(page.locator(".account")).to_contain_text("Lab desk")
    assert key not in page.url
    assert not {"Participants", "Keys", "Audit trail"} & set(page.locator("nav a").all_inner_texts())
    [its] = (it for it in ok(study.get("/keys"))["items"] if it["holder"] == "Lab desk")
    ok(study.request("DELETE", f"/keys/{its['id']}"))
    tab_to("Gallery")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_policy_allows_nothing_inline_or_foreign(server):
    for path in ("/", "/console/main.js"):
        policy = server.http.get(path).raise_for_status().headers["content-security-policy"]
        sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
        assert policy.startswith("default-src 'none'")
        assert sources == {"'none'", "'self'", "blob:", "'script'"}
