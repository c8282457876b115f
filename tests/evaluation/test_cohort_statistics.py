"""Statistics that count people, against enumeration."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kostal.evaluation.case import Case
from kostal.evaluation.cohort import Cohort
from kostal.evaluation.report import write_report
from kostal.evaluation.statistics import bland_altman, holm, paired_tests
from kostal.evaluation.subjects import people_of


def test_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])
    assert bland_altman(np.array([11, 13, 15]), np.full(3, 10)) == pytest.approx((3, 3 - 3.92, 3 + 3.92))
    table = np.arange(1, 8)[:, None] * np.array([1.0, 2, 3])
    assert paired_tests(table[:6]) is None  # 2 of 64 sign patterns, twice, are over 0.05
    assert paired_tests(table)[1] == pytest.approx([2 * 2 / 128] * 2)


@given(st.lists(st.integers(-4, 4), min_size=6, max_size=9))
def test_wilcoxon_is_exact_with_ties_and_zeros(differences):
    signed = np.array([each for each in differences if each])
    ranks = stats.rankdata(abs(signed))
    sums = np.array(list(itertools.product((-1, 1), repeat=len(ranks)))) @ ranks
    found = paired_tests(np.outer(differences, [0.0, 1]))[1][0]
    assert found == pytest.approx(np.mean(abs(sums) >= abs(np.sign(signed) @ ranks)))


def test_friedman_against_every_permutation():
    table = np.array([[1.0, 2, 3]] * 3 + [[2, 1, 3], [1, 3, 2], [3, 1, 2], [1, 2, 3]])
    orders, sums = np.array(list(itertools.permutations([1, 2, 3]))), np.zeros((1, 3))
    for _ in table:
        sums = (sums[:, None] + orders).reshape(-1, 3)
    exact = np.mean((sums**2).sum(1) >= (stats.rankdata(table, axis=1).sum(0) ** 2).sum())
    assert paired_tests(table)[0] == pytest.approx(exact, rel=0.1)


def cases(values):
    return [Case("truth", {"a": {"mse_heart": value}, "b": {"mse_heart": value + 1}}) for value in values]


def test_many_slices_of_few_people_prove_nothing():
    values = [1] * 10 + [5, 6, 10, 9]
    cohort = Cohort(cases(values), [1] * 10 + [2, 2, 2, 3])
    assert cohort.medians()[1] == [["MSE, heart", "lower", "3", "6 (1 to 9)", "7 (2 to 10)"]]
    assert cohort.tests()[1] == []
    assert Cohort(cases(values), [*[1] * 9, 2, 3, 4, 5, 6]).tests()[1] == [["MSE, heart", "6", "", "first", "0.031"]]


@pytest.mark.parametrize(("people", "version", "extra"), [([], "1", []), ([1, 2, 1], "2", ["person"])])
def test_the_table_gains_a_last_column_only_with_subjects(people, version, extra, tmp_path):
    write_report([cases([1, 2]), None, cases([np.inf])], tmp_path / "r.html", people)
    heads, *rows = csv.reader((tmp_path / "r.csv").read_text().splitlines())
    assert heads == ["format", "scan", "method", "measure", "value", *extra]
    assert rows[-1] == [version, "Scan 3", "b", "mse_heart", "inf", *["1"] * len(extra)]
    text = (tmp_path / "r.html").read_text()
    assert all(words in text for words in ("Too few people", "2 methods need 6 people", "Each scan as a point"))
    assert ("add --subjects" in text) == (not people)


def test_subjects_by_label_and_from_a_table(tmp_path):
    scans, table = [Path("x/s.h5"), Path("y/s.h5"), Path("y/t.h5")], tmp_path / "who.csv"
    assert people_of(scans, ["Roe", "Doe", "Roe"]) == [1, 2, 1]
    table.write_text('\ufefft.h5,"Roe, J"\r\n\r\ny/s.h5, Doe\r\nx/s.h5,"Roe, J"\r\nother.h5,Poe\r\n', "utf-8")
    assert people_of(scans, [str(table)]) == [1, 2, 1]
    for text, count in ("s.h5,Roe\nx/s.h5,Doe", 2), ("file,person", 0):
        table.write_text(text)
        with pytest.raises(ValueError, match=f"gives {count} people for x"):
            people_of(scans, [str(table)])


@pytest.mark.parametrize("row", ["{file};{person}", "{file}\t{person}", "{person},{file}"])
def test_a_table_of_subjects_as_spreadsheets_save_it(row, tmp_path):
    pairs = {"file": "person", "a.h5": "A", "b.h5": "B", "c.h5": "A"}
    (table := tmp_path / "people.csv").write_text("\r\n".join(row.format(file=f, person=p) for f, p in pairs.items()))
    assert people_of([tmp_path / name for name in ("a.h5", "b.h5", "c.h5")], [str(table)]) == [1, 2, 1]
