"""What the Labels and What if pages rely on, below the browser."""

from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from datablame import OptionError, Study, wording
from datablame._service import Draft, OpenStudy, Review, job
from datablame.context import kept_studies
from datablame.data.io.corrections.corrected_file import file_name
from datablame.data.io.loading import as_source
from datablame.jobs.requests import FindingRequest, LabelIssuesRequest, NearDuplicatesRequest
from datablame.store import decisions
from datablame_app import samples
from datablame_app.components.labels import review_card, review_deck
from tests import examples
from tests.app.test_views import visit, words


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr(job, "QUICK_SECONDS", float("inf"))


def opened(table, folder, label="species", **options):
    table.to_csv(folder / "birds.csv", index=False)
    return OpenStudy.load(Draft.from_files("Birds", folder / "birds.csv", label=label, **options).keep())


@pytest.fixture
def birds(tmp_path):
    return opened(examples.birds(), tmp_path, ignore=["site"])


def wrens(study):
    return np.flatnonzero(study.data.labelled.table["species"] == "wren").tolist()


def test_skipped_rows_wait_behind_the_others_in_the_order_of_skipping(birds):
    for position, action in ((3, "skip"), (1, "skip"), (2, "drop"), (3, "skip")):
        Review(birds).decide([position], action)
    for order in ("informative", "likeliest", "harm", "random"):
        queue = Review(birds).queue(order).tolist()
        assert queue[-2:] == [1, 3] and sorted([*queue, 2]) == list(range(len(birds.data.labelled)))
    assert Study.open(birds.path).decisions()["action"].to_dict() == {2: "drop"}


def test_a_step_that_would_leave_one_class_is_not_saved(birds):
    *most, last = [position for position in wrens(birds) if position in birds.data.train_positions]
    drawn_before = Review(birds)
    Review(birds).decide(most, "drop")
    for step in (([last], "drop"), ([last], "relabel", ["robin"])):
        with pytest.raises(OptionError, match="not saved"):
            drawn_before.decide(*step)
    assert Review(birds).changes == len(most)


def test_a_refused_change_that_an_earlier_release_saved_does_not_block_its_download(birds):
    decisions.record(kept_studies.decisions_of(birds.id), [decisions.Decision(row, "drop") for row in wrens(birds)])
    app = visit("repair", study=birds.id)
    assert "Too few rows or classes" in app.warning[0].value
    assert [button.label for button in app.get("download_button")] == ["The data with your decisions alone"]
    Review(birds).decide(wrens(birds), "reopen")
    assert not any("Too few rows" in warning.value for warning in visit("repair", study=birds.id).warning)


def test_a_press_that_arrives_twice_counts_once(birds):
    presses = [
        {"number": number, "action": action, "position": number, "label": None}
        for number, action in enumerate(["drop", "keep", "undo", "keep"], 1)
    ]
    inbox = review_deck._Inbox()
    for sent in (presses[:3], presses[:3], presses):
        review_deck._receive(
            birds, Review(birds), inbox, {"sender": "a tab", "presses": sent, "queue": "any", "on_show": None}
        )
    assert Review(birds).decided["action"].to_dict() == {1: "drop", 4: "keep"}


def test_accepting_in_bulk_is_no_hit_and_the_overview_follows_the_answers(birds):
    before = Review(birds).issues()
    flagged, other = np.flatnonzero(before.flagged), np.flatnonzero(~before.flagged)
    Review(birds).decide(flagged[:1].tolist(), "relabel", before.table["suggested"].iloc[flagged[:1]], bulk=True)
    assert (Review(birds).checked, Review(birds).hits) == (0, 0)
    Review(birds).decide([flagged[1]], "keep")
    Review(birds).decide([other[0]], "relabel", [before.table["alternative"].iloc[other[0]]])
    assert (Review(birds).checked, Review(birds).hits) == (2, 1)
    card = Review(birds).so_far(FindingRequest(kind="labels")).run(birds.context)
    assert flagged[1] not in card.rows and other[0] in card.rows


def test_the_form_takes_verified_labels_and_votes_and_takes_them_away(birds):
    def upload(name, content):
        return SimpleNamespace(name=name, getvalue=content.encode)

    def applied(study, *without, **sources):
        draft = Draft(study.current_definition(), kept_as=study.id).without(*without)
        roles, settings = vars(study.definition.roles), vars(study.definition.model.settings)
        return OpenStudy.load(draft.keep_with(roles=roles, settings=settings, **sources))

    suspect = Review.ranking(Review(birds).issues())[0]
    votes = upload("votes.csv", "row,annotator,label\n0,Ann,wren\n0,Bo,robin\n1,Ann,wren\n")
    study = applied(birds, verified=upload("ids.txt", f"{suspect}\n"), votes=votes)
    assert Review(study).issues().table["score"].iloc[suspect] == 0
    assert visit("labels", study=study.id, step="annotators").dataframe[0].value["rows"]["Ann"] == 2
    assert sorted(Review(study).queue("likeliest", "Ann")) == sorted({0, 1} - {suspect})
    assert applied(study).id == study.id
    assert "Ann" not in Review(applied(study, "votes")).annotators().index
    with pytest.raises(OptionError, match="no test rows"):
        applied(birds, verified="test")

    facts = applied(birds, verified="all")
    review = Review(facts)
    assert review.queue("surprise")[0] == suspect
    card = review_card.question(facts, review, issues=review.issues(), position=suspect, can_skip=True)
    assert "wrong" not in card and "relabel" not in card.lower()
    with pytest.raises(OptionError, match="recorded facts"):
        review.decide([0], "relabel", ["robin"])
    assert "suggested" not in visit("labels", study=facts.id, step="rows").dataframe[0].value


def test_copies_with_two_numbers_are_settled_and_one_of_each_set_stays(tmp_path):
    table = examples.birds().assign(age=np.random.default_rng(0).normal(size=160))
    table = pd.concat([table, table[10:13], table[13:14].assign(wing=1234567.0)], ignore_index=True)
    study = opened(table, tmp_path, label="wing", ignore=["site"])
    app = visit("labels", study=study.id, step="copies")
    next(button for button in app.button if button.label == "Both are 1234567").click().run()
    assert Review(study).decided["new_label"].dropna().to_dict() == {13: 1234567}
    while drops := [button for button in app.button if button.label.endswith(("row", "rows", "test data"))]:
        drops[0].click().run()
    dropped = Review(study).decided.query("action == 'drop'").index
    assert sorted(table.loc[dropped, "age"]) == sorted(table["age"][10:14])


def test_a_users_text_stays_text_in_the_deck(tmp_path):
    lure = '"><img src=x>'
    table = examples.birds().replace({"wren": lure, "park": lure}).rename(columns={"mass": lure})
    study = opened(table, tmp_path, ignore=["site"])
    review, issues = Review(study), LabelIssuesRequest().run(study.context)
    html = review_card.question(study, review, issues=issues, position=0, can_skip=True)
    html += review_card.similar_rows(study, review, 0)
    assert "<img" not in html
    assert lure in unescape(html)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("birds.csv", "birds-corrected.csv"),
        ("birds.v2.csv", "birds.v2-corrected.csv"),
        ("birds.2024.05.csv.gz", "birds.2024.05-corrected.csv.gz"),
        ("birds-corrected.csv", "birds-corrected-2.csv"),
        ("birds-corrected (1).csv", "birds-corrected-2.csv"),
        ("birds-corrected-2.csv", "birds-corrected-3.csv"),
    ],
)
def test_an_export_has_a_plain_name_that_is_not_its_sources(name, expected, tmp_path):
    examples.birds().to_csv(tmp_path / name, index=False)
    assert file_name(as_source(tmp_path / name, "training data")) == expected


def test_a_group_that_holds_a_class_is_never_the_advice(tmp_path):
    table = examples.birds()
    table.loc[table.index[table["site"] == "park"][-4:], "site"] = "garden"
    study = opened(table, tmp_path, ignore=["site"])
    groups = Study.open(study.path).group_influence(by="site")
    assert groups.attrs["whole_classes"] == {"park": "robin", "wood": "wren"}
    assert groups.index[0] == "garden"
    for only_target in ("False", "True"):
        shown = words(visit("what_if", study=study.id, **{"groups.for-target": only_target}))
        assert "is park" not in shown
        assert "is wood" not in shown


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("penguins", "No value of island hurts"),
        ("tumours", "lab = D hurt most: without them, the loss falls by 40%"),
    ],
)
def test_what_if_states_a_finding_only_if_there_is_one(sample, expected):
    assert expected in words(visit("what_if", study=samples.read()[sample].keep(owner="")))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (0.3, 0.2, "falls by 33%"),
        (1.0, 1.024, "rises by 2.4%"),
        (1.0, 0.9996, "hardly moves"),
        (0.0, 0.0, "hardly moves"),
        (1.0, 0.002, "falls by 99.8%"),
        (0.1, 1.2, "grows 12 times as large"),
        (0.0, 0.1, "grows over 1,000 times as large"),
    ],
)
def test_sizes_are_shares_of_the_error(before, after, expected):
    assert wording.movement(before, after) == expected


def test_a_users_columns_that_are_named_like_ours_keep_their_cells(tmp_path):
    table = examples.birds().rename(
        columns={"species": "suggested", "site": "decision", "mass": "harm", "wing": "score"}
    )
    study = opened(table, tmp_path, label="suggested", ignore=["decision"])
    Review(study).decide([7], "drop")
    every_label = visit("labels", study=study.id, step="rows").dataframe[0].value.sort_index()
    for name, users_name in (("suggested (data)", "suggested"), ("harm (data)", "harm"), ("score", "score")):
        assert every_label[name].tolist() == table[users_name].tolist()
    decided = visit("labels", study=study.id, step="decisions").dataframe[0].value
    assert decided.loc[7, ["decision", "decision (data)"]].tolist() == ["dropped", table["decision"][7]]


def test_copies_of_test_rows_that_are_no_leak_are_not_offered_as_one(tmp_path):
    """Every case is measured three times, so a test row has a copy no more often than a training row does."""
    random = np.random.default_rng(0)
    cases = pd.DataFrame(random.normal(size=(100, 4))).add_prefix("x")
    study = opened(pd.concat([cases] * 3).assign(y=random.integers(2, size=300)), tmp_path, label="y")
    copies = Review(study).copies(NearDuplicatesRequest().run(study.context))
    assert copies["test_row"].notna().any() and not len(study.data.copies)
    assert not copies["is_leak"].any()


def test_rows_that_coincide_by_chance_are_not_offered_for_dropping_all_at_once(tmp_path):
    cells = np.random.default_rng(0).integers(3, size=(300, 3))
    study = opened(pd.DataFrame(cells).add_prefix("x").assign(y=cells[:, 0] % 2), tmp_path, label="y")
    titles = [button.label for button in visit("labels", study=study.id, step="copies").button]
    assert "Keep one" in titles and not any("repeated" in title for title in titles)
