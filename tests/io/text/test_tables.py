import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import rgdfast as rf
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

pytestmark = pytest.mark.usefixtures("either_reader")

CLEAN = "a,b,c\n1.5,20,-3\n2.25,17,0.5\n0.125,31,4\n7.5,12,1000.5\n"
VALUES = np.array([[1.5, 20, -3], [2.25, 17, 0.5], [0.125, 31, 4], [7.5, 12, 1000.5]])
BODY = CLEAN.partition("\n")[2]


def with_first_column(cells):
    return "".join(f"{cell}{line}\n" for cell, line in zip(cells, CLEAN.splitlines(), strict=True))


def read(text, folder, name="table.csv", **options):
    content = text.encode() if isinstance(text, str) else text
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return open_table(rf.open_data(folder / name, **options), Context())


SAME = {
    "clean": CLEAN,
    **{
        f"separated by {mark!r}": CLEAN.replace(",", mark)
        for mark in ["\t", ";", "|", " ", "   ", ", "]
    },
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "quoted header": '"a","b","c"\n' + BODY,
    "titles": "Results, final\nExported 2024-01-02\n\n" + CLEAN,
    "padded titles": "Results,,\n,,\n" + CLEAN,
    "comments": "# made by a tool\n# a,b,c\n" + BODY,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and thousands": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1000", "1.000"),
    "thousands": CLEAN.replace("1000.5", '"1,000.5"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "row names": with_first_column(["name,", "p,", "q,", '"r, s",', "t,"]),
    "labels like #1": with_first_column(["tag,", "#1,", "#2,", "#3,", "#4,"]),
    "labels like 0h": with_first_column(["time,", "0h,", "24h,", "0h,", "24h,"]),
    "a firm named Total": with_first_column(["who,", "p,", "q,", "r,", "Total,"]),
    "labels of two lines": with_first_column(["at,", *['"1 High St\nLeeds",'] * 4]),
    "labels with an inch mark": with_first_column(["at,", 'a 5" disk,', "q,", "r,", "s,"]),
    "a long label": with_first_column(["text,", "x" * 140_000 + ",", "q,", "r,", "s,"]),
    "an empty column": with_first_column(["Notes,", ",", ",", ",", ","]),
    "text columns of one name": with_first_column(["Note,Note,", *["x,y,"] * 4]),
    "comments between rows": CLEAN.replace("\n7.5", "\n# again\n#,,\n7.5"),
    "percentages": "a,b,c\n150%,20,-3\n225%,17,0.5\n12.5%,31,4\n750 %,12,1000.5\n",
    "prices": 'a,b,c\n1.5,20,-$3\n2.25,17,$0.5\n0.125,31,$4\n7.5,12,"$1,000.5"\n',
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "R's row names": with_first_column(["", '"1",', '"2",', '"5",', '"9",']),
    "pandas' index": with_first_column([",", "0,", "1,", "2,", "3,"]),
    "bars in labels": with_first_column(["id,", "g|11|r,", "g|12|r,", "g|15|r,", "g|19|r,"]),
    "an id": with_first_column(["sample_id,", "104,", "77,", "9,", "350,"]),
    "dates": with_first_column(
        ["day,", "2024-01-02,", "2024-01-03,", "2024-01-04,", "2024-01-05,"]
    ),
}


@pytest.mark.parametrize("name", ["table.csv", "table.TSV.gz"])
@pytest.mark.parametrize("form", SAME)
def test_tables_as_people_save_them(form, name, tmp_path):
    source = read(SAME[form], tmp_path, name)
    np.testing.assert_array_equal(source.array, VALUES)
    assert list(source.schema.names) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        BODY.replace(",", ";").replace(".", ","),
        "0,1,2\n" + BODY,
        "2001,2002,2003\n" + BODY,
        "Title\n" + BODY,
    ],
)
def test_without_names(text, tmp_path):
    np.testing.assert_array_equal(read(text, tmp_path).array, VALUES)


@pytest.mark.parametrize("cell", ["", "NA", "#N/A", "nan", "NULL"])
def test_absent_cells_are_nan(cell, tmp_path):
    array = read(CLEAN.replace("1.5", cell).replace("31", cell), tmp_path).array
    np.testing.assert_array_equal(array, np.where(np.isin(VALUES, [1.5, 31]), np.nan, VALUES))


SUMMED = "who,a,b,c\np,1.5,20,-3\nq,2.25,17,0.5\nr,0.125,31,4\ns,7.5,12,1000.5\n"


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN.replace("17", "l7"), "line 3 has 'l7' in column 'b'", {"exclude": "b"}),
        (CLEAN.replace("20", "2O"), "line 2 has '2O' in column 'b'", {"columns": ["a"]}),
        (CLEAN.replace("31", "3_1"), "line 4 has '3_1'", {"missing_marks": "3_1"}),
        (CLEAN.replace("17", "17%"), "line 3 has '17%'", {"exclude": "b"}),
        (
            with_first_column(["mass,", "5kg,", "6kg,", "7kg,", "9kg,"]),
            "'5kg' in column 'mass'",
            {"exclude": "mass"},
        ),
        (
            with_first_column(["year,", "2001,", "2002,", "2003,", "2004,"]),
            "'year' .* looks like an index",
            {"exclude": "year"},
        ),
        (SUMMED + "Total,11.375,80,1002\n", "line 6, 'Total', looks", {"keep_rows": False}),
        (SUMMED + "Total,11.375,80,\n", "summary", {"skip_lines": 6}),
        (SUMMED + "SD,3.2,8,500\nMittel,2.844,20,250.5\n", "line 6", {"keep_rows": False}),
        (SUMMED.replace("p,", "Sum,11.375,80,1002\np,"), "line 2", {"keep_rows": False}),
        (CLEAN + "11.375,80,1002\n", "line 6 looks like a summary", {"keep_rows": False}),
        ("a;b\n1,234;5\n2,500;3\n", "decimals or thousands", {"decimal": ","}),
        ("a;b\n987;1.204\n1.350;860\n", "decimals or thousands", {"decimal": ","}),
        ("a\n1,5\n2,25\n", "could be one number or two", {"decimal": ","}),
        ("2,4,6\n" + BODY, "could be names or data", {"header": True}),
        (BODY.replace("20", "x"), "could be names or data", {"missing_marks": ["x"]}),
        (BODY.replace("1.5", "#DIV/0!"), "could be names or data", {"missing_marks": "#DIV/0!"}),
        (CLEAN.replace("b", "date"), "looks like an index", {"columns": ["a", "date"]}),
        ("gene,0,6,24\na,9,2,5\nb,7,1,3\n", "could be names or data", {"header": True}),
        ("a,b\n1.5,ND\n3,ND\n2,0.4\n5,ND\n", "'ND' in column 'b'", {"missing_marks": "ND"}),
        ("n,a,b,c,d\ns0,1.5\n" + "s,1.5,2,3,0.5\n" * 4, "line 2 has 2 cells", {"skip_lines": 2}),
        (CLEAN + "1,2\n", "line 6 has 2 cells", {"skip_lines": [6]}),
        (CLEAN + "1,2,3,4\n", "line 6 has 4 cells", {"skip_lines": [6]}),
        (CLEAN + '1,"2\n', "line 6 opens a quote", {"skip_lines": [6]}),
        (CLEAN.replace("c", "a"), "2 of its columns are named 'a'", {"exclude": "a"}),
        ("a,b,c\nkg,m,s\n" + BODY, "2 rows of headings, at lines 1 and 2", {"skip_lines": 2}),
        (CLEAN.replace("a", "é").encode("cp1252"), "not utf-8 text", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "a NUL byte", {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", ":"), "no columns of numbers", {"sep": ":"}),
    ],
)
def test_doubtful_tables_are_refused_until_an_option_settles_them(text, message, options, tmp_path):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text, tmp_path)
    assert read(text, tmp_path, **options).shape[0] in (2, 4)


@pytest.mark.parametrize(("text", "message"), [("", "is empty"), ("a,b\n", "0 sample")])
def test_no_rows(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(text, tmp_path)


@pytest.mark.parametrize(
    ("corner", "names"),
    [
        ("Sample", np.round(3999.64 - 1.92847 * np.arange(300), 2)),
        ("gene", [0, 0.5, 1, 2, 4, 24]),
        (None, [1023, 877, 1502, 961]),
        ("name", [2019, 2020]),
    ],
)
def test_numbers_as_headings(corner, names, tmp_path):
    values = np.random.default_rng(0).random((12, len(names))).round(3)
    frame = pd.DataFrame(values, pd.Index([f"s{i}" for i in range(12)], name=corner), names)
    np.testing.assert_array_equal(read(frame.to_csv(), tmp_path).array, values)


def test_a_first_row_of_0_and_1_from_savetxt_is_data(tmp_path):
    angles = np.linspace(0, 6, 40)
    np.savetxt(tmp_path / "x.txt", np.c_[angles, np.cos(angles)])
    assert rf.PCA().fit(tmp_path / "x.txt").n_samples_ == 40


def test_several_missing_marks(tmp_path):
    text = CLEAN.replace("1.5", "-999.0").replace("31", "ND").replace("12,", ",")
    array = read(text, tmp_path, missing_marks=[-999, "ND"]).array
    np.testing.assert_array_equal(array, np.where(np.isin(VALUES, [1.5, 31, 12]), np.nan, VALUES))


def test_transform_drops_no_row(tmp_path):
    (tmp_path / "new.csv").write_text(CLEAN.replace("\n7.5", "\n,,\n7.5") + "11.375,80,1002\n")
    model = rf.PCA(2, missing=np.nan).fit(VALUES)
    rows = np.r_[VALUES[:3], [[np.nan] * 3], VALUES[3:], [VALUES.sum(0)]]
    np.testing.assert_allclose(model.transform(tmp_path / "new.csv"), model.transform(rows))


def test_columns_that_are_empty_in_the_head(tmp_path):
    text = "a,late,note\n" + "0.5,,\n0.25,,\n" * 1000 + "1,7,seen\n"
    table = read(text, tmp_path)
    assert (list(table.schema.names), table.array[-1].tolist()) == (["a", "late"], [1, 7])


def test_shuffled_row_numbers(tmp_path):
    rows = [f"{number},0.{number}" for number in np.random.default_rng(0).permutation(9000)]
    with pytest.raises(ValueError, match=r"'k' .* looks like an index"):
        read("\n".join(["k,x", *rows]), tmp_path)


def test_a_typo_far_down_a_long_table(tmp_path):
    lines = [f"{index * 0.37:.2f},{index % 11}" for index in range(60_000)]
    assert read("\n".join(["a,b", *lines]), tmp_path).shape == (60_000, 2)
    lines[55_555] = "1.2.3,4"
    with pytest.raises(ValueError, match=r"line 55557 has '1\.2\.3'"):
        read("\n".join(["a,b", *lines]), tmp_path)


def test_a_first_row_with_only_its_label_is_kept(tmp_path):
    assert read("n,a,b,c\nr1,,,\nr2,1,2.5,3\nr3,4,1,2\n", tmp_path).shape == (3, 3)


def test_a_row_with_only_a_label_like_a_comment_is_kept(tmp_path):
    table = read("n,a,b\n#1,1,2.5\n#2,,\n# a note,,\n#3,4,1\n", tmp_path)
    assert list(table.row_labels().values) == ["#1", "#2", "#3"]


@pytest.mark.parametrize("header", ["", "name\ta\tb\tc\n", "full name\ta\tb\tc\n"])
def test_a_label_that_ends_in_a_number_is_not_split_between_tabs(header, tmp_path):
    labels = [f"Patient {number}" for number in (17, 4, 230, 58)]
    rows = (f"{label},{row}\n" for label, row in zip(labels, BODY.splitlines(), strict=True))
    table = read(header + "".join(rows).replace(",", "\t"), tmp_path)
    np.testing.assert_array_equal(table.array, VALUES)
    assert list(table.row_labels().values) == labels


def test_numbers_between_both_tabs_and_spaces(tmp_path):
    text = "".join(f"r\t{a} {b}\t{c}\n" for a, b, c in VALUES + 0.5)
    np.testing.assert_array_equal(read(text, tmp_path).array, VALUES + 0.5)


def test_a_long_cell_is_read_and_the_limit_of_the_csv_module_stays(tmp_path):
    cells = ["note,", '"' + "word " * 40_000 + '",', "x,", "y,", "z,"]
    np.testing.assert_array_equal(read(with_first_column(cells), tmp_path).array, VALUES)
    with pytest.raises(csv.Error, match="field limit"):
        next(csv.reader(cells[1:]))
