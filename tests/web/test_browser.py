from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import adfit

MARKUP_ID = "<img src=x onerror=alert(1)> 新CM $x^$"  # HTML, Japanese, and invalid matplotlib mathtext
MARKUP_TARGET = "<script>alert(2)</script>好感度"
SCORING_TIMEOUT_MILLISECONDS = 60_000
HAVE_ENOUGH_DATA = 4  # a value of HTMLMediaElement.readyState


@pytest.fixture
def upload_page(server, extracted_dataset, page):
    """The server's page with two clips selected, whose ids are "first" and MARKUP_ID."""
    page.goto(server.url)
    files = []
    for ad_id, video in zip(["first", MARKUP_ID], extracted_dataset.table.video):
        content = (extracted_dataset.directory / video).read_bytes()
        files.append({"name": f"{ad_id}.mp4", "mimeType": "video/mp4", "buffer": content})
    page.set_input_files("#files", files)
    return page


def submit_form(page, grp_values):
    for cut_index, grp in enumerate(grp_values):
        page.locator("[name=grp]").nth(cut_index).fill(grp)
        page.locator("[name=category]").nth(cut_index).select_option("食品")
    page.click("#submit-button")


def test_error_is_shown_until_a_valid_form_gives_a_verdict(upload_page):
    error = upload_page.locator("#error")
    submit_form(upload_page, ["thirty", "900"])
    expect(error).to_contain_text('"thirty" is not a number', timeout=SCORING_TIMEOUT_MILLISECONDS)
    expect(error).to_be_visible()
    submit_form(upload_page, ["30", "900"])
    expect(upload_page.locator(".verdict")).to_contain_text(f"{MARKUP_ID} wins", timeout=SCORING_TIMEOUT_MILLISECONDS)
    expect(error).to_be_hidden()


def test_clicking_an_importance_bar_seeks_the_player(upload_page):
    submit_form(upload_page, ["30", "900"])
    section = upload_page.locator("[data-ad=first]")
    expect(section.locator("img")).to_have_count(15, timeout=SCORING_TIMEOUT_MILLISECONDS)
    expect(section.locator("video")).to_have_js_property("readyState", HAVE_ENOUGH_DATA)
    section.locator(".bar").nth(7).click()  # the middle frame of a one-second clip
    expect(section.locator("video")).to_have_js_property("currentTime", 0.5)


@pytest.fixture(scope="module")
def report_directory(extracted_dataset, tmp_path_factory):
    """A directory with a subdirectory of outputs for each command, from a table with markup in its ids and target."""
    directory = tmp_path_factory.mktemp("reports")
    cache_directory = extracted_dataset.directory / "cache"
    table = extracted_dataset.table.rename(columns={"liking": MARKUP_TARGET})
    table["id"] = MARKUP_ID + table.id
    table["video"] = [str(extracted_dataset.directory / video) for video in table.video]
    table["split"] = ["train"] * 20 + ["test"] * 10
    adfit.train(table, MARKUP_TARGET, directory / "train", cache_directory)
    adfit.ablate(table, MARKUP_TARGET, directory / "ablate", cache_directory, recipe=adfit.Recipe("linear"))
    adfit.compare(directory / "train", table[:2], directory / "compare", cache_directory)
    adfit.explain(directory / "train", table[:2], directory / "explain", cache_directory)
    return directory


@pytest.mark.parametrize("command", ["train", "ablate", "compare", "explain"])
def test_report_is_self_contained_and_escapes_markup(report_directory, page, command):
    request_schemes = []
    page.on("request", lambda request: request_schemes.append(urlsplit(request.url).scheme))
    page.goto((report_directory / command / "report.html").as_uri())
    expect(page.locator("main")).to_contain_text(MARKUP_TARGET)
    assert page.locator("script").count() == 0
    image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert min(image_widths, default=0) > 0
    assert [scheme for scheme in request_schemes if scheme != "data"] == ["file"]
