import numpy as np
import openpyxl
import pytest
from oracle import assert_fits

import rgdfast as rf

X = np.random.default_rng(0).integers(1001, 9999, (20, 3)) / 1000


def workbook(folder, **cells):
    book = openpyxl.Workbook()
    for row in [list("abc"), *X.tolist()]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.create_sheet("empty")
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_decimal_comma_applies_to_text_alone(tmp_path):
    path = workbook(tmp_path, A2=str(X[0, 0]).replace(".", ","))
    with pytest.raises(ValueError, match="decimals or thousands"):
        rf.PCA().fit(path)
    assert_fits(rf.PCA().fit(rf.open_data(path, decimal=",")), X)


def test_a_formulas_error_is_named(tmp_path):
    path = workbook(tmp_path, B7="#DIV/0!", C3="#N/A")
    with pytest.raises(ValueError, match=r"line 7 has '#DIV/0!' in column 'b'.*missing_marks"):
        rf.PCA(missing=np.nan).fit(path)
    model = rf.PCA(missing=np.nan).fit(rf.open_data(path, missing_marks="#DIV/0!"))
    gappy = X.copy()
    gappy[5, 1] = gappy[1, 2] = np.nan
    np.testing.assert_allclose(model.mean_, np.nanmean(gappy, axis=0))


def test_a_stray_cell_counts_against_memory(tmp_path):
    with pytest.raises(ValueError, match="as far as column XFD and row 1048576"):
        rf.PCA().fit(workbook(tmp_path, XFD1048576=" "))
    path = workbook(tmp_path, Z5000=" ")
    with pytest.raises(ValueError, match=r"column Z and row 5000.*more memory"):
        rf.PCA(memory="5MB").fit(path)
    assert_fits(rf.PCA(memory="50MB").fit(path), X)


def test_a_far_cell_with_only_a_format_does_not(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path))
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    assert_fits(rf.PCA(memory="5MB").fit(tmp_path / "book.xlsx"), X)
