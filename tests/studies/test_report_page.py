"""The report in Chromium and Firefox: keyboard, selection, narrow layouts and blind tests."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import codec

RATE = 16_000
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
COUNT_CLIPPED_CELLS = """[...document.querySelectorAll("td, th, .legend output")].filter((cell) => {
    const { width, right } = cell.getBoundingClientRect(), box = cell.closest(".scroll, .legend");
    const edge = Math.min(box.getBoundingClientRect().right, document.documentElement.clientWidth);
    return width && right > edge + 1;
}).length"""


def test_tab_focuses_every_control_and_shortcuts_still_work(open_page, report):
    page = open_page(report.path)
    page.evaluate("window.focused = new Set()")
    page.evaluate("addEventListener('focusin', (event) => focused.add(event.target))")
    controls = page.locator("button:visible, select:visible, a:visible")
    assert controls.count() > 10
    for _ in range(controls.count() + 2):
        page.keyboard.press("Tab")
    assert controls.evaluate_all("controls => controls.every((control) => focused.has(control))")

    page.focus(".setting:visible tr[data-passage] button")
    page.keyboard.press("2")
    assert page.evaluate("player.version") == 2
    page.focus("#setting")
    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowLeft", "1", "2", "0"):
        page.keyboard.press(key)
    assert page.evaluate("[player.position, player.version]") == pytest.approx([1.936, 0])
    assert page.input_value("#setting").startswith("12 kbit/s")

    page.focus(".files:visible th:nth-child(2) button")
    for lengths in (["2.0", "6.0"], ["6.0", "2.0"]):
        page.keyboard.press("Enter")
        assert page.locator(".files:visible td:nth-child(2)").all_inner_texts() == lengths


def test_tables_follow_selection_and_history_restores_it(open_page, report, tmp_path):
    page = open_page(report.path)
    page.select_option("#setting", index=1)
    page.click(".files:visible tbody tr:last-child")
    rows = [row for row in report.study.files if row["target_kbps"] == 20][::2]
    leads = page.locator(".files:visible td:last-child").all_inner_texts()
    assert leads == [f"{row['gain_db']:+.2f}".replace("-", "\N{MINUS SIGN}") for row in rows]
    assert page.locator("#play").bounding_box()["y"] >= 0
    (tmp_path / "other.html").write_text("<p>elsewhere")
    open_page(tmp_path / "other.html").go_back()
    assert page.input_value("#recording") == rows[1]["file"]
    assert page.inner_text("#position") == "0.00 / 2.00 s"
    assert "plain.wav at 20 kbit/s" in page.inner_text("#recording-results h2:visible")
    assert page.inner_text("#recording-results .finding:visible").startswith("At 20 kbit/s")
    assert page.inner_text("#recording-results td.number:visible") == f"{rows[1]['kbps']:.2f}"

    with page.expect_download() as download:
        page.click(".chart a:text('PDF')")
    assert download.value.suggested_filename == "compare-lead-64-ms-packets.pdf"
    assert Path(download.value.path()).read_bytes().startswith(b"%PDF")


def test_curve_value_at_packet_boundary(open_page, report):
    find_mismatches = """() => {
        const bytes = btoa(String.fromCharCode(...Array(256).keys()));
        const curve = new Curve({ low: 0, high: 255, bytes }, 0.064);
        const getValue = (n) => curve.formatValueAt(+(n * 0.064).toFixed(3), 0);
        return [...Array(255).keys()].filter((n) => getValue(n) != n);
    }"""
    assert open_page(report.path).evaluate(find_mismatches) == []


@pytest.mark.parametrize(("media", "width"), [("screen", 380), ("print", 680)])
def test_narrow_layout_clips_no_column_or_legend(open_page, report, media, width):
    page = open_page(report.path)
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function(f"() => {COUNT_CLIPPED_CELLS} === 0")
    assert page.locator(".legend output:visible").count() == 3
    assert page.locator("#recording-results table:visible").count() == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def download_results(page):
    with page.expect_download() as download:
        page.click("#save-results")
    return list(csv.DictReader(Path(download.value.path()).read_text("utf-8").splitlines()))


def play_and_evaluate(page, key, expression="played[50000]"):
    start_count = page.evaluate("starts.length")
    page.keyboard.press(key)
    page.wait_for_function(f"() => starts.length > {start_count}")
    return page.evaluate(expression)


def test_abx_p_value_with_one_wrong_answer(open_page, report):
    page = open_page(report.path)
    page.click("#listen")
    page.select_option("#version-b", index=1)
    page.click("#start-abx")
    page.wait_for_selector("#test-status:text('the same')")
    page.select_option("#version-a", index=0)
    page.select_option("#trials", "8")
    page.click("#start-abx")
    expected_x = []
    for trial in range(8):
        page.wait_for_selector(f"#trial:text('Trial {trial + 1} of 8')")
        assert page.is_disabled("#x-is-a")
        is_a = play_and_evaluate(page, "3") == pytest.approx(report.clip[50_000], abs=4e-5)
        expected_x.append("A" if is_a else "B")
        page.press("#x-is-a" if is_a != (trial == 0) else "#x-is-b", "Enter")
    assert "7 of 8 correct, p = 0.035" in page.inner_text("#test-status")
    rows = download_results(page)
    assert [row["x"] for row in rows] == expected_x
    assert float(rows[0]["p_value"]) == pytest.approx(binomtest(7, 8, alternative="greater").pvalue)
    assert (rows[0]["a"], rows[0]["b"]) == ("original", f"'{report.markup_name}")
    assert len({tuple(page.evaluate("toShuffled([1, 2, 3])")) for _ in range(20)}) > 1


def test_ratings_map_to_played_versions(open_page, report):
    page = open_page(report.path)
    page.click("#listen")
    page.click("#start-rating")
    page.wait_for_selector("#ratings input")
    assert "closed-loop" not in page.inner_html("#rating")
    samples_by_rating = {}
    for number in range(1, 5):
        assert page.is_disabled("#finish-rating")
        samples_by_rating[10 * number] = np.array(
            play_and_evaluate(page, str(number), "[...played.slice(16000, 20096)]")
        )
        page.locator("#ratings input").nth(number - 1).fill(str(10 * number))
    page.click("#finish-rating")
    assert "unreliable" in page.inner_text("#test-status")
    played = {
        row["version"]: samples_by_rating[int(row["rating"])] for row in download_results(page)
    }
    decoded, _ = codec.decode(codec.encode(report.clip, RATE, 12, "closed-loop").data)
    for version, samples in (("hidden reference", report.clip), ("closed-loop", decoded)):
        assert played[version] == pytest.approx(samples[16_000:20_096], abs=1e-4)
    original, anchor = (
        np.fft.rfft(played[name] * np.hanning(4096))
        for name in ("hidden reference", "3.5 kHz anchor")
    )
    hz, norm = np.fft.rfftfreq(4096, 1 / RATE), np.linalg.norm
    assert norm((anchor - original)[hz < 3200]) < 0.01 * norm(original[hz < 3200])
    assert norm(anchor[hz > 4000]) < 0.01 * norm(original[hz > 4000])


@pytest.fixture
def firefox(tmp_path):
    if not FIREFOX:
        pytest.skip("no firefox on the PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    client = marionette.Marionette(bin=FIREFOX, headless=True, port=0, gecko_log=str(tmp_path))
    client.start_session()
    client.timeout.implicit = 20
    yield client
    client.quit(in_app=False)
    client.cleanup()


def test_report_works_in_firefox(firefox, report):
    from marionette_driver.keys import Keys

    def find_element(selector):
        return firefox.find_element("css selector", selector)

    firefox.navigate(report.path.as_uri())
    find_element(".setting .files tbody tr:last-child button").send_keys(Keys.ENTER)
    find_element("#setting").send_keys("2" + Keys.ARROW_RIGHT)
    assert find_element("#position").text == "1.00 / 2.00 s"
    assert find_element("#lanes .name:has(:checked)").text == "closed-loop"
    assert find_element("#setting").get_property("selectedIndex") == 0
    find_element(".setting tr[data-passage] button").send_keys(Keys.TAB)
    assert firefox.execute_script("return document.activeElement.closest('tr').rowIndex") == 2

    firefox.navigate("about:blank")
    firefox.go_back()
    assert find_element("#recording").get_property("value").endswith("plain.wav")
    assert find_element("#position").text.endswith("/ 2.00 s")
    firefox.set_window_rect(width=500, height=800)
    find_element(".stacked")
    assert firefox.execute_script(f"return {COUNT_CLIPPED_CELLS}") == 0
    find_element("#listen").click()
    find_element("#start-rating").click()
    find_element("#ratings .rating-row:nth-child(4)")  # so every version was decoded
