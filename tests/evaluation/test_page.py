"""The parts of a one-file page, in a browser."""

from xml.etree import ElementTree

import pytest

from kostal.evaluation import figures
from kostal.evaluation import page as parts

ODD = "=<script>alert(1)</script>&amp;$\\x$ 心\x01"


@pytest.fixture
def opened(page, tmp_path):
    chart = figures.plots({"ml": {ODD: ([0, 1], [2, 3])}}, "time, s")
    rows = [[ODD, "-1.5e-03"], ["two\tcells\nor lines", ""]]
    content = [parts.note(ODD), parts.figure("Volume / time", chart), parts.table(ODD, ["", "a+b"], rows)]
    parts.write_page(tmp_path / "page.html", ODD, [parts.section(ODD, content)])
    page.goto((tmp_path / "page.html").as_uri())
    return page


def test_a_figure_is_saved_as_vectors_and_text(opened):
    assert opened.locator("h1").text_content() == opened.locator(".note").text_content() == ODD
    assert opened.get_by_alt_text("Volume / time").evaluate("image => image.naturalWidth") > 100
    with opened.expect_download() as saving:
        opened.get_by_role("link", name="Save as SVG").click()
    drawing = ElementTree.parse(saving.value.path())
    assert saving.value.suggested_filename == "Volume time.svg"
    assert {"time, s", ODD[:-1]} <= {text.text.strip() for text in drawing.findall(".//{*}text")}
    assert not drawing.findall(".//{*}image")


def test_a_table_pastes_as_cells_and_never_as_a_formula(opened):
    opened.get_by_role("button", name="Copy table").click()
    opened.evaluate("document.body.append(document.createElement('textarea'))")
    opened.locator("textarea").press("ControlOrMeta+v")
    assert opened.locator("textarea").input_value() == f"\ta+b\n'{ODD}\t-1.5e-03\ntwo cells or lines\t\n"
