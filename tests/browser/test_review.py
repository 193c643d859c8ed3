"""A review that one can trust. What needs no browser is in tests/app/test_review.py."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from datablame._service import Draft, OpenStudy, Review
from tests import examples
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser
_PRESS = """keys => [...keys].map(key => {
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    return Number(document.querySelector(".claim strong").textContent);
})"""
"""Gives the row that is on show straight after each key."""


class Reviewing(Dashboard):
    """The Labels page of a study that has no decisions yet. Only the random order stays as answers come."""

    def __init__(self, page, server, study, order):
        super().__init__(page)
        self.study, self.row = study, page.locator(".claim strong").first
        self.queue = study.data.labelled.ids[Review(study).queue(order)].tolist()
        self.go(f"{server.address}/labels?study={study.id}&labels.order={order}")
        self.expect_row(0)

    def expect_row(self, place):
        expect(self.row).to_have_text(str(self.queue[place]))

    def type(self, keys):
        """As fast as the browser takes them. Returns the actions that are then on disk."""
        self.page.keyboard.type(keys)
        return self.saved()["action"].to_dict()

    def click_mark(self, selector):
        """A chart takes clicks only once it answers the pointer, which is a little after it is drawn."""
        for _ in range(50):
            self.page.mouse.move(0, 0)
            self.page.locator(selector).first.hover(force=True)
            self.page.wait_for_timeout(300)
            if self.page.locator(".hovertext").count():
                break
        self.page.mouse.down()
        self.page.mouse.up()

    def saved(self):
        expect(self.page.locator(".deck")).to_have_attribute("aria-busy", "false")
        return Review(self.study).decided


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    examples.birds().to_csv(folder / "birds.v2.csv", index=False)
    return folder


@pytest.fixture
def reviewing(server, tab, files, monkeypatch, request):
    """Each test has a study of its own, under its name. They share their results and one loading of the page."""
    monkeypatch.setenv("DATABLAME_HOME", str(server.home))

    def open_labels(label="species", order="random"):
        study_id = Draft.from_files(request.node.name, files / "birds.v2.csv", label=label, ignore=["site"]).keep()
        return Reviewing(tab, server, OpenStudy.load(study_id), order)

    return open_labels


def test_undo_takes_back_a_skip_and_not_the_step_before_it_and_redo_makes_it_again(reviewing):
    app = reviewing()
    assert app.type("dsu") == {app.queue[0]: "drop"}
    app.expect_row(1)
    assert app.type("u") == {}
    app.expect_row(0)
    assert app.type("rr") == {app.queue[0]: "drop"}
    app.expect_row(2)
    Review(app.study).decide([100], "keep")  # As another tab would.
    assert list(app.type("uu").values()) == ["keep"]
    app.expect_row(0)


def test_skipped_rows_come_round_again(reviewing):
    app = reviewing()
    Review(app.study).decide(app.queue[3:], "keep")
    assert len(app.type("kss")) == len(app.queue) - 2
    app.expect_row(1)
    expect(app.page.locator(".deck .message")).to_have_text("The 2 rows that you skipped come round again.")


def test_answers_teach_the_count_and_never_swap_the_row_that_is_being_read(reviewing):
    app = reviewing(order="informative")
    turned_to, first_in_queue = [], []
    for _ in range(3):
        turned_to.append(app.page.evaluate(_PRESS, "a")[-1])
        app.saved()
        expect(app.row).to_have_text(str(turned_to[-1]))
        first_in_queue.append(Review(app.study).queue("informative")[0])
    assert turned_to != first_in_queue
    app.choose("Order", "Random rows")
    row = int(app.row.inner_text())
    assert app.type("k")[row] == "keep"  # The menu still has the focus.
    app.type("k" * 11)
    count = Review(app.study).issues().count
    expect(app.finding).to_contain_text(f"({count.low} to {count.high})")


def test_accepting_many_is_one_step_and_no_hit(reviewing):
    app = reviewing(order="likeliest")
    sure = int((Review(app.study).issues().table["score"] >= 0.9).sum())
    app.press("Accept many")
    app.press(f"Relabel {sure} rows as suggested")
    expect(app.page.get_by_text(f"0 checked · {sure} in bulk")).to_be_visible()
    assert app.type("u") == {}


def test_a_typed_label_is_saved_by_enter_and_not_by_skip(reviewing):
    app = reviewing(label="wing")
    app.page.get_by_label("Another label").fill("12.5")
    app.page.get_by_role("button", name="Skip").click()
    assert app.saved().empty
    app.expect_row(1)
    expect(app.page.get_by_label("Another label")).to_have_value("")
    app.page.get_by_label("Another label").fill("7.25")
    app.page.keyboard.press("Enter")
    assert app.saved()["new_label"].to_dict() == {app.queue[1]: 7.25}


def test_each_quick_key_acts_on_the_row_that_was_shown(reviewing):
    app = reviewing()
    keys = "kdadkkdaadkd"  # More rows than the browser holds at once.
    actions = {"a": "relabel", "k": "keep", "d": "drop"}
    assert app.page.evaluate(_PRESS, keys[:5]) == app.queue[1:6]
    assert app.type(keys[5:]) == {row: actions[key] for row, key in zip(app.queue, keys, strict=False)}


def test_an_earlier_decision_is_changed_from_the_list(reviewing):
    app = reviewing()
    app.type("dkk")
    app.step("Decisions")
    app.expect_row(2)
    app.click_row(0, 2)
    app.expect_row(0)
    expect(app.page.locator(".badge.decided")).to_have_text("dropped")
    assert app.type("a") == {app.queue[1]: "keep", app.queue[2]: "keep", app.queue[0]: "relabel"}
    assert app.type("l") == {app.queue[1]: "keep", app.queue[2]: "keep"}


def test_a_point_among_all_the_rows_opens_that_row(reviewing):
    app = reviewing(order="likeliest")
    app.step("All rows")
    app.click_mark(".scatterlayer .point")
    app.wait_for("1 selected row")
    [row] = app.download("selected-rows").index
    expect(app.row).to_have_text(str(row))
    assert row != app.queue[0]


def test_no_class_is_advised_away_and_each_export_has_a_plain_name(reviewing):
    app = reviewing()
    app.type("d")
    app.visit("What if")
    expect(app.finding).to_contain_text("Each value of site holds a whole class")
    app.click_mark(".barlayer .point:nth-child(2)")
    expect(app.page.get_by_test_id("stAlert")).to_contain_text("Too few rows or classes")
    expect(app.page.get_by_role("button", name="Add to the corrections")).to_have_count(0)
    app.repair_by_decisions_alone()
    app.wait_for("had no part")
    for _ in range(2):
        with app.page.expect_download() as arriving:
            app.page.get_by_role("button", name="Repaired data").first.click()
        assert arriving.value.suggested_filename == "birds.v2-corrected.csv"
    assert len(pd.read_csv(arriving.value.path())) == len(examples.birds()) - 1
