"""The HTML report in a real Chromium."""

import json
import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from synthetic import IMAGE, PIL, hostile, typical

from harness.cli.main import dispatch


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    binary, driver = (
        next(filter(None, map(shutil.which, names)), None),
        shutil.which("chromedriver"),
    )
    if not (binary and driver):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs Chromium and its driver: apt-get install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, Service(driver)) as chromium:
        yield chromium


def show(browser, run):
    file = run.folder / "page.html"
    assert dispatch(["report", str(run.folder), "-o", str(file)]) == 0
    browser.get_log("performance")
    browser.get(file.as_uri())
    return browser


@pytest.fixture
def page(browser, tmp_path):
    return show(browser, typical(tmp_path).finish())


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])]"
    return page.execute_script(
        f"{script}.filter(e => e.checkVisibility()).map(e => e.textContent.trim())", selector
    )


def test_it_asks_for_nothing_but_itself(page):
    events = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    asked = [e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")]
    assert [url for url in asked if not url.startswith(("data:", "chrome"))] == [page.current_url]
    assert page.get_log("browser") == []


def test_columns_sort_by_value_in_both_directions(page):
    button = page.find_element(By.XPATH, "//*[@id='results']//button[.='time']")
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
    button.click()
    rising = texts(page, "#results tbody td:nth-child(3)")
    seconds = [float(t.split()[0]) * {"us": 1e-6, "ms": 1e-3}[t.split()[1]] for t in rising]
    assert seconds == sorted(seconds)
    assert rising[0].endswith("us")
    button.click()
    assert texts(page, "#results tbody td:nth-child(3)") == rising[::-1]


def test_filters_narrow_the_tables_and_the_heat_map(page):
    cells = "#results tbody td:nth-child(2)"
    page.find_element(By.ID, "filter").send_keys("IJG shards")
    assert texts(page, cells) == ["ijg"]
    assert texts(page, ".heat tbody td") == ["▼ 0.25*"]
    page.find_element(By.ID, "filter").clear()
    Select(page.find_element(By.ID, "verdict")).select_by_visible_text("faster")
    assert texts(page, cells) == ["fork", "twin", "ijg"]
    page.find_element(By.ID, "changed").click()
    assert texts(page, cells) == ["ijg"]


def test_dark_mode_follows_the_system_and_the_button(page):
    def brightness(name):
        colour = page.find_element(By.TAG_NAME, "body").value_of_css_property(name)
        return int(re.search(r"\d+", colour)[0])

    features = [{"name": "prefers-color-scheme", "value": "dark"}]
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    assert brightness("background-color") < 50 < 200 < brightness("color")
    page.find_element(By.ID, "theme").click()
    assert brightness("color") < 50 < 200 < brightness("background-color")


def test_the_heat_map_does_not_rely_on_colour(page):
    assert [text[0] for text in texts(page, ".heat tbody td:nth-child(2)")] == list("=▼▼▲")


def test_the_images_hold_the_real_pixels(page):
    reference, own, gaps = page.execute_script("""
        return [...document.querySelector("figure").querySelectorAll("img")].map((image) => {
          const size = [image.naturalWidth, image.naturalHeight];
          const canvas = new OffscreenCanvas(...size).getContext("2d");
          canvas.drawImage(image, 0, 0);
          return [...canvas.getImageData(0, 0, ...size).data].filter((_, n) => n % 4 < 3);
        })""")
    assert texts(page, "figcaption b")[0] == PIL
    assert (reference, own) == (IMAGE.ravel().tolist(), (IMAGE + 1).ravel().tolist())
    assert set(gaps) == {128}


def test_markup_in_names_stays_text(browser, tmp_path):
    page = show(browser, hostile(tmp_path))
    assert page.execute_script("return [window.injected, document.scripts.length]") == [None, 1]
    assert "<script>window.injected=1</script>|x|" in texts(page, "h1")[0]
    assert page.get_log("browser") == []
