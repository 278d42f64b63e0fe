"""The script for the DiLat slides' experiments, and its main claim on a few cases."""

import numpy as np
import pandas as pd
import pytest

import cvxtopo as ct
from examples.papers import dilat_cases as cases
from examples.papers import dilat_methods as methods
from examples.papers import dilat_slides
from examples.papers import dilat_tables as tables


def test_the_default_beats_lvggm_tuned_against_the_truth():
    problems = [cases.table_case("grid 7×7", eps, 0) for eps in cases.EPS_VALUES]
    ours = [methods.error_of(ct.DiLatGGM(case.theta2), case) for case in problems]
    tuned = [methods.convex_errors("LV-GGM", case).min() for case in problems]
    assert np.mean(ours) < np.mean(tuned) < 0.2


def test_the_yardstick_is_what_the_estimator_gives_at_those_penalties():
    case = cases.table_case("grid 5×5", 0.001, 0)
    best = methods.convex_errors("LV-GGM", case).min()
    assert best > 0
    assert methods.error_of(methods.tuned_lvggm(case), case) == pytest.approx(best)


def test_standard_errors_count_only_the_spread_between_seeds():
    index = pd.MultiIndex.from_product([["a", "b"], [200], [0, 1]], names=["row", "setting", "seed"])
    results = pd.DataFrame({tables.YARDSTICK: [4, 12, 44, 60], tables.OURS: [2, 6, 22, 30]}, index)
    report = tables.family_report(results)
    assert "| a | 8.0 ± 4.0 | 4.0 ± 2.0 |" in report
    assert "| mean | 30.0 ± 4.5 | 15.0 ± 2.2 |" in report  # √(4² + 8²) / 2
    assert "0.50 ± 0.00" in report


def test_a_quick_run_writes_every_table_and_picture(tmp_path):
    dilat_slides.main([str(tmp_path), "--quick"])
    table = pd.read_csv(tmp_path / "table.csv", index_col=[0, 1, 2])
    assert {*tables.TUNED, *tables.BY_DEFAULT, tables.WITHOUT_SUMMARY} <= set(table)
    assert ((table >= 0) & (table < 100)).all(axis=None)
    assert "| tree, height 3 | 55.7 | 65.2 |" in (tmp_path / "table.md").read_text(encoding="utf-8")
    assert "mixed signs" in (tmp_path / "families.md").read_text(encoding="utf-8")
    for picture in ("networks.png", "sensitivity.png"):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")
