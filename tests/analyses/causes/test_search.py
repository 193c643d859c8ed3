"""Rules say exactly which rows they cover, and the search finds a group in a signal but none in noise."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.conditions import Categories, Ranges


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=12, unique=True), st.data())
def test_a_range_in_words_covers_its_rows_and_no_others(values, data):
    column = Ranges.of(pd.Series(values, name="x"))
    first = data.draw(st.integers(1, len(column.values) - 1))
    key = first, data.draw(st.integers(first, len(column.values) - 1))
    words = column.describe(key)
    bounds = [float(number) for number in re.findall(r" (-?\d\S*)", words)]
    low, high = bounds[0], np.inf if "≥" in words else bounds[-1]
    assert column.holds(key, np.arange(len(values))).tolist() == [low <= value <= high for value in values]


def test_a_group_is_found_whole_by_its_shortest_rule_and_noise_has_none():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"kind": random.choice(list("pqrs"), 3000), "size": random.integers(0, 100, 3000)})
    table["other"] = random.normal(size=3000)
    columns = [Categories.of(table["kind"]), Ranges.of(table["size"]), Ranges.of(table["other"])]
    noise, positions = random.normal(size=3000), np.arange(3000)
    strength = np.where(table["other"] > 0, 4, 2)  # Its stronger half must not pass for the group.
    signal = noise + strength * ((table["kind"] == "q") & table["size"].between(40, 69)).to_numpy()
    assert str(search.best_rules(columns, positions, signal, count=1)[0].rule) == "kind = q and size from 40 to 69"
    assert search.best_rules(columns, positions, noise, count=1, least_merit=-np.inf)[0].merit < 3


@pytest.mark.parametrize("start", ["2025-03-30 00:10", "2025-10-26 00:10"])
def test_a_bound_near_a_change_of_clocks_is_told(start):
    times = pd.Series(pd.date_range(start, periods=40, freq="7min", tz="Europe/Berlin"), name="at")
    column = Ranges.of(times)
    for last in range(1, 39):
        bound = pd.Timestamp(column.describe((0, last)).removeprefix("at ≤ "))
        assert times[last] <= bound < times[last + 1]


def test_a_search_holds_little_memory_and_gives_it_back_at_once():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(50_000, 6)))
    signal = random.normal(size=len(table)) + ((table[1] > 1) & (table[2] > 0)) + 0.5 * (table[4] > 1)
    columns = [Ranges.of(column) for _, column in table.items()]
    tracemalloc.start()
    found = search.best_rules(columns, np.arange(len(table)), signal.to_numpy(), count=5)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found and left < 5e6 and peak < 80e6
