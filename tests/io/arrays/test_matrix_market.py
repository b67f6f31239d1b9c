import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from oracle import counts

import rgdfast as rf
from rgdfast._data.blocks import to_dense
from rgdfast._io.formats import sources_of
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context


def values_in(data):
    table = open_table(data, Context())
    return to_dense(table.read(0, 0, table.shape[0]))


def write(folder, lines, kind="real general"):
    head = f"%%MatrixMarket matrix coordinate {kind}\n% a note, 1.5D+04\n2 2 {len(lines)}\n"
    (folder / "x.mtx").write_text(head + "\n".join(lines))
    return folder / "x.mtx"


@pytest.mark.parametrize("line", ["1 2 {}", "  1\t2   {} \r", "1 2 {}\n"])
@pytest.mark.parametrize("number", ["7", "-7.", ".5", "1e+05", "-1.25E-3", "2e3", "-inf"])
def test_numbers_are_read_whole(line, number, tmp_path):
    path = write(tmp_path, [line.format(number), "2 1 3"])
    np.testing.assert_array_equal(values_in(path), [[0, float(number)], [3, 0]])


@pytest.mark.parametrize(
    "entry",
    [
        "2 1.5D+04",
        "2 1,5",
        "2 1.5-100",
        "2 1-100",
        "2 1+100",
        "2 1e--2",
        "2 1e",
        "2 1.5e-",
        "2 1.5E+",
        "2 1e-2e3",
        "2 1.2.3",
        "2 1e2.5",
        "2 3 4",
        "2.0 3",
        "2 0x1F",
    ],
)
def test_what_would_be_cut_short_is_refused(entry, tmp_path):
    with pytest.raises(ValueError, match=re.escape(f"its line '1 {entry}' is no entry")):
        values_in(write(tmp_path, ["2 1 3", f"1 {entry}"]))


@pytest.mark.parametrize(
    ("kind", "lines", "expected"),
    [
        ("integer general", ["1 1 1e+05", "2 2 1"], [[1e5, 0], [0, 1]]),
        ("integer general", ["1 1 4", "2 2 0.25"], [[4, 0], [0, 0.25]]),
        ("pattern general", ["1 1 4", "2 2 3"], [[4, 0], [0, 3]]),
        ("real symmetric", ["1 1 2", "1 2 -1", "2 1 -1"], [[2, -1], [-1, 0]]),
    ],
)
def test_a_wrong_first_line_is_put_right_by_the_advice(kind, lines, expected, tmp_path):
    with pytest.raises(ValueError, match="in its first line") as refusal:
        values_in(write(tmp_path, lines, kind))
    advice = re.search(r"change '(\w+)' to '(\w+)'", str(refusal.value)).groups()
    np.testing.assert_array_equal(
        values_in(write(tmp_path, lines, kind.replace(*advice))), expected
    )


def test_a_symmetric_file_may_use_either_triangle_for_each_entry(tmp_path):
    (tmp_path / "x.mtx").write_text(
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n1 2 5\n3 2 7\n"
    )
    np.testing.assert_array_equal(values_in(tmp_path / "x.mtx"), [[0, 5, 0], [5, 0, 7], [0, 7, 0]])


@pytest.mark.parametrize("stored", [np.asarray, sp.coo_array])
def test_lines_are_checked_to_the_end_of_a_long_file(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.arrays.matrix_market.CHECKED_BYTES", 100)
    X, path = counts(30, 20) / -7, tmp_path / "x.mtx"
    scipy.io.mmwrite(path, stored(X))
    np.testing.assert_array_equal(values_in(path), X)
    path.write_text(path.read_text().rstrip() + "D2\n")
    with pytest.raises(ValueError, match="with E in place of D"):
        values_in(path)


def write_counts(folder, X, matrix, barcodes, features, turn=np.transpose):
    scipy.io.mmwrite(folder / matrix, sp.coo_array(turn(X)))
    (folder / barcodes).write_text("".join(f"ACGTACGTACGT-{i}\n" for i in range(len(X))))
    if features:
        (folder / features).write_text("".join(f"id{j}\t{j}\t{j}9\n" for j in range(X.shape[1])))


@pytest.mark.parametrize("turn", [np.transpose, np.asarray])
@pytest.mark.parametrize(
    "names",
    [
        ("s1-matrix.mtx", "s1-barcodes.tsv", "series_features.tsv"),
        ("EM.mtx", "barcodes.tsv", "features.tsv"),
        ("matrix.mtx", "barcodes.tsv", "peaks.bed"),
        ("counts.mtx", "columns.txt", None),
    ],
)
def test_counts_are_turned_by_the_lengths_of_their_lists(names, turn, tmp_path):
    X = counts(30, 8)
    write_counts(tmp_path, X, *names, turn)
    for data in tmp_path / names[0], tmp_path:
        np.testing.assert_array_equal(values_in(data), X)
        assert open_table(data, Context()).row_labels().values[29] == "ACGTACGTACGT-29"
    assert sources_of(str(tmp_path / names[0])) == [str(tmp_path / name) for name in names if name]


def test_each_sample_in_a_folder_takes_its_own_lists(tmp_path):
    X = counts(38, 8)
    for day, rows in enumerate([X[:30], X[30:]]):
        write_counts(
            tmp_path,
            rows,
            *(f"{n}_d{day}.{e}" for n, e in [("m", "mtx"), ("barcodes", "tsv"), ("genes", "tsv")]),
        )
    np.testing.assert_array_equal(values_in(tmp_path), X)


def test_a_list_with_a_heading_is_refused(tmp_path):
    write_counts(tmp_path, counts(30, 8), "x.mtx", "barcodes.txt", None)
    (tmp_path / "barcodes.txt").write_text("x\n" + (tmp_path / "barcodes.txt").read_text())
    with pytest.raises(ValueError, match=r"shape is \(8, 30\), .* and 31 barcodes"):
        rf.PCA().fit(tmp_path / "x.mtx")


def test_lists_that_give_no_reason_to_turn_the_matrix(tmp_path):
    X = counts(30, 8)
    scipy.io.mmwrite(tmp_path / "x.mtx", sp.coo_array(X))
    (tmp_path / "kmers.txt").write_text("ACGTACGTACGTACGT\n" * 8)
    (tmp_path / "cells.csv").write_text("name,type\n" + "a,T\n" * 30)
    np.testing.assert_array_equal(values_in(tmp_path / "x.mtx"), X)


def test_integers_may_end_in_a_point_and_zeros(tmp_path):
    path = write(tmp_path, ["1 1 4.0", "2 2 -3."], "integer general")
    np.testing.assert_array_equal(values_in(path), [[4, 0], [0, -3]])


def test_counts_that_the_user_turns_are_not_turned_twice(tmp_path):
    write_counts(tmp_path, X := counts(30, 8), "EM.mtx", "barcodes.tsv", "features.tsv")
    np.testing.assert_array_equal(values_in(rf.open_data(tmp_path / "EM.mtx", transpose=True)), X)
