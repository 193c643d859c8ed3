"""What a user has set, decided or asked stays so, and a page says what it shows."""

import re

import pandas as pd
import pytest
import statsmodels.api as sm
from playwright.sync_api import expect

from tests import examples
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.slow


@pytest.fixture
def houses(tmp_path):
    """A workbook of prices with seven digits, in which row 0 lies far out."""
    table = examples.frames(2, rows=160)[0].drop(columns="y").select_dtypes("number").iloc[:, :3].reset_index(drop=True)
    table.columns = ["a", "b", "c"]
    table.insert(0, "price", (1e6 + 2e5 * table["a"] + 1e5 * table["b"] ** 2).round())
    table.loc[0, "c"] = 9.0
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, rows in {"train": table[:120], "test": table[120:], "spare": table[:50]}.items():
            rows.to_excel(book, sheet_name=name, index=False)
    table[120:].to_csv(tmp_path / "test.csv", index=False)
    return table


def test_roles_outlast_other_files_and_settings_stay_one_study(app, houses, tmp_path):
    app.upload("Training data", tmp_path / "book.xlsx")
    app.choose("Label", "b")
    app.page.get_by_text("Ignored columns").click()
    app.choose("Ignore", "c")
    app.page.keyboard.press("Escape")
    app.page.get_by_role("combobox", name="Sheet", exact=True).click()
    app.page.get_by_role("option", name="spare").click()
    app.wait_for("50 rows and")
    app.upload("Test data", tmp_path / "test.csv")
    app.open_study()
    expect(app.finding).to_contain_text(re.compile("misses b by .* on 40 test rows"))
    assert "shown only" in pd.read_csv(app.file("columns"), index_col=0).loc["c"].to_string()

    first = app.page.url
    for model in ("Random forest", "Nearest neighbours"):
        if not app.page.get_by_role("button", name="Apply").is_visible():
            app.page.get_by_text("Settings: label").click()
        app.choose("Model to train", model)
        app.press("Apply")
    app.go(first)
    expect(app.finding).to_contain_text("eighbo")
    app.go("/")
    expect(app.page.get_by_role("button", name="book.xlsx")).to_have_count(1)


def test_numbers_are_told_in_full_and_cooks_distance_names_its_penalty(app, houses, tmp_path):
    app.upload("Training data", tmp_path / "book.xlsx")
    app.choose("Label", "price")
    app.open_study()
    expect(app.finding).to_contain_text("on 40 test rows")
    app.visit("Cook's distance")
    app.wait_for("The model has a penalty")
    app.page.get_by_text("Classical distances").click()
    app.wait_for("These are the classical figures")
    fit = sm.OLS(houses["price"][:120], sm.add_constant(houses[["a", "b", "c"]][:120])).fit()
    found = app.download("cooks-distance")["cooks_distance"].sort_index()
    assert found.to_numpy() == pytest.approx(fit.get_influence().cooks_distance[0], rel=1e-4, abs=1e-9)

    app.visit("Explain")
    app.click_mark("The rows that help and hurt most", 0)
    assert not re.search(r"\de\+\d", app.main.inner_text())
    app.press("Relabel")
    app.type("New label", "1234567")
    expect(app.page.get_by_label("New label", exact=True)).to_have_value("1234567")


def test_corrections_are_replaced_only_on_request(app):
    app.open_sample("tumours")
    app.go(app.page.url + "&row=59")
    stale = Dashboard(app.page.context.new_page()).open(app.page.url)
    app.press("Relabel")
    app.press("Save this label")
    stale.press("Drop")
    stale.wait_for("Another tab has decided row 59")
    stale.page.close()

    app.visit("What if")
    app.go(app.page.url + "&step=selection&selected=58-59-60")
    app.wait_for("You have decided 1 of these rows otherwise")
    app.page.get_by_role("button", name="Add to the corrections").dblclick()
    app.wait_for("In your corrections")
    app.visit("Labels")
    app.wait_for("2 rows at once")
    app.page.keyboard.press("u")
    app.wait_for(re.compile("Row 59 relabelled"))


def test_a_gap_is_the_question_of_every_page(app):
    app.open_sample("tumours")
    app.step("Two slices")
    app.choose("Slice", "All the right ones")
    sidebar = app.page.get_by_test_id("stSidebar")
    expect(sidebar).to_contain_text("gap between all the right ones and all the others")
    widening = app.page.get_by_role("heading", name="Widens the gap").locator("span[style*=color]").first
    expect(widening).to_have_css("color", "rgb(224, 107, 18)")
    app.visit("What if")
    app.wait_for("worsening of the log loss gap")
    expect(app.page.locator(".st-key-verdict")).to_contain_text("gap")
    app.visit("Map")
    app.wait_for("This page does not follow the gap")
    app.link("Leave the gap").click()
    expect(sidebar).not_to_contain_text("gap between")


def test_a_hidden_class_is_not_selected_and_a_menu_does_not_keep_the_reviews_keys(app):
    app.open_sample("penguins")
    app.visit("Map")
    app.page.locator(".legendtoggle").first.click()
    app.page.wait_for_timeout(600)  # Plotly waits for a second click.
    app.drag("A map", (0.01, 0.01), (0.99, 0.99))
    assert set(app.download("selected-rows")["species"]) == {"Chinstrap", "Gentoo"}
    app.visit("Labels")
    app.choose("Order", "andom")
    app.review("k")
