import gzip

import numpy as np
import pytest

import rgdfast as rf
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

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
    "text", [BODY, BODY.replace(",", ";").replace(".", ","), "0,1,2\n" + BODY, "Title\n" + BODY]
)
def test_without_names(text, tmp_path):
    np.testing.assert_array_equal(read(text, tmp_path).array, VALUES)


@pytest.mark.parametrize("cell", ["", "NA", "#N/A", "nan", "NULL"])
def test_absent_cells_are_nan(cell, tmp_path):
    array = read(CLEAN.replace("1.5", cell).replace("31", cell), tmp_path).array
    np.testing.assert_array_equal(array, np.where(np.isin(VALUES, [1.5, 31]), np.nan, VALUES))


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN.replace("17", "l7"), "line 3 has 'l7' in column 'b'", {"exclude": "b"}),
        (CLEAN.replace("20", "2O"), "line 2 has '2O' in column 'b'", {"columns": ["a"]}),
        (CLEAN.replace("31", "3_1"), "line 4 has '3_1'", None),
        (with_first_column(["rate,", "5%,", "6%,", "7%,", "9%,"]), "'5%' in column 'rate'", None),
        (
            with_first_column(["year,", "2001,", "2002,", "2003,", "2004,"]),
            "'year' .* looks like an index",
            {"exclude": "year"},
        ),
        (with_first_column(["who,", "p,", "q,", "r,", "Total,"]), "looks like a summary", None),
        ("a;b\n1,234;5\n2,500;3\n", "decimals or thousands", {"decimal": ","}),
        ("2001,2002,2003\n" + BODY, "could be names or data", {"header": True}),
        (BODY.replace("20", "x"), "could be names or data", None),
        (BODY.replace("1.5", "#DIV/0!"), "could be names or data", None),
        (CLEAN.replace("b", "date"), "looks like an index", {"columns": ["a", "date"]}),
        ("name,2019,2020\na,1.5,2.5\nb,2.5,1.5\n", "could be names or data", {"header": True}),
        ("gene,0,6,24\na,9,2,5\nb,7,1,0\n", "could be names or data", {"header": True}),
        ("a,b\n1.5,ND\n3,ND\n2,0.4\n5,ND\n", "'ND' in column 'b'", {"exclude": "b"}),
        ("n,a,b,c,d\ns0,1.5\n" + "s,1.5,2,3,0.5\n" * 4, "line 2 has 2 cells", None),
        (CLEAN + "1,2\n", "line 6 has 2 cells", None),
        (CLEAN.replace("31", "3,1"), "line 4 has 4 cells", None),
        (CLEAN + '1,"2\n', "cannot be read", None),
        (CLEAN.replace("c", "a"), "2 of its columns are named 'a'", None),
        ("a,b,c\nkg,m,s\n" + BODY, "2 rows of headings", None),
        (CLEAN.replace("a", "é").encode("cp1252"), "not utf-8 text", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "not utf-8 text", {"encoding": "utf-16"}),
        ("", "is empty", None),
        ("a,b\n", "no columns of numbers", None),
    ],
)
def test_doubtful_tables_are_refused(text, message, options, tmp_path):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text, tmp_path)
    assert options is None or read(text, tmp_path, **options).shape[0] in (2, 4)


def test_a_typo_far_down_a_long_table(tmp_path):
    lines = [f"{index * 0.37:.2f},{index % 11}" for index in range(60_000)]
    assert read("\n".join(["a,b", *lines]), tmp_path).shape == (60_000, 2)
    lines[55_555] = "1.2.3,4"
    with pytest.raises(ValueError, match=r"line 55557 has '1\.2\.3'"):
        read("\n".join(["a,b", *lines]), tmp_path)


def test_a_first_row_with_only_its_label_is_kept(tmp_path):
    assert read("n,a,b,c\nr1,,,\nr2,1,2.5,3\nr3,4,1,2\n", tmp_path).shape == (3, 3)
