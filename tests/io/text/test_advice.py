"""Each refusal names an option, and with that option the table is read right."""

import numpy as np
import pandas as pd
import pytest

import rgdfast as rf
from rgdfast._errors import InputError
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

pytestmark = pytest.mark.usefixtures("either_reader")

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(400, 4)) * [1, 2, 3, 4] + 20).round(2)
COUNTS = RNG.integers(0, 900, X.shape)
LATE = 370  # a row that is past the head, and in a later piece than it
NAMES = "name,a,b,c,d"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("rgdfast._io.text.stream.READ_BYTES", 500)
    monkeypatch.setattr("rgdfast._io.text.source.PIECE_BYTES", 1000)
    monkeypatch.setattr("rgdfast._io.text.source.ROWS_IN_A_PIECE", 1)


def rows(values=X, sep=","):
    return [sep.join([f"s{i}", *map(str, row)]) for i, row in enumerate(values.tolist())]


def changed(lines, edits):
    return [edits.get(place, line) for place, line in enumerate(lines)]


def without(*places):
    return np.delete(X, places, axis=0)


def with_gaps(where):
    values = X.copy()
    values[where] = np.nan
    return values


def marked(values, mark):
    return [line.replace("nan", mark) for line in rows(values)]


def beside(name, cells):
    return [
        f"{NAMES},{name}",
        *(f"{line},{cell}" for line, cell in zip(rows(), cells, strict=True)),
    ]


def levels(index_name=None):
    columns = pd.MultiIndex.from_product([["nose", "tail"], ["x", "y"]])
    index = pd.Index([f"s{i}" for i in range(len(X))], name=index_name)
    return pd.DataFrame(X, index, columns).to_csv().splitlines()


def with_quotes(first, second):
    lines = rows()
    edits = {place: lines[place].replace("s", '"s') for place in (first, second)}
    return [NAMES, *changed(lines, edits)]


GROWING = np.where(np.arange(len(X))[:, None] < LATE, COUNTS, COUNTS + 1000)
GERMAN = [";".join(["s", *(f"{n:,}".replace(",", ".") for n in row)]) for row in GROWING]
YEARS = "name,2001,2002,2003,2004"
SHUFFLED = RNG.integers(0, 9, len(X))

# The lines, the refusals in turn, the user's answer where a hint leaves it open, and the values.
CASES = {
    "units under names": ([NAMES, ",kg,m,s,K", *rows()], ["2 rows of headings"], {}, X),
    "two levels": (levels(), ["2 rows of headings"], {}, X),
    "two levels and a named index": (levels("frame"), ["2 rows of headings"], {}, X),
    "a level above the names": ([",p,p,q,q", NAMES, *rows()], ["2 rows of headings"], {}, X),
    "merged cells above": ([",p,,q,", "id,x,y,x,y", *rows()], ["named 'x'"], {}, X),
    "years under names": ([NAMES, YEARS, *rows()], ["more headings"], {}, X),
    "codes under names": ([NAMES, "Transform:,5,5,1,2", *rows()], ["more headings"], {}, X),
    "two rows of numbers under names": (
        [NAMES, "code,21,20,21,19", YEARS, *rows()],
        ["line 2 .* more headings", "line 3 .* more headings"],
        {},
        X,
    ),
    "a first row that only looks odd": (
        [NAMES, "blank,0,0,1,0", *rows()],
        ["more headings"],
        {"keep_rows": True},
        np.r_[[[0, 0, 1, 0]], X],
    ),
    "samples named by numbers": (
        ["gene_id,412,77,530,208", *rows(COUNTS)],
        ["could be names or data"],
        {"header": True},
        COUNTS,
    ),
    "a second table": ([NAMES, *rows(), "", "By year", NAMES, *rows(9 * X)], ["line 403"], {}, X),
    "a second table from a spreadsheet": (
        [NAMES, *rows(), ",,,,", "By year,,,,", "name,p,q,r,s", *rows(9 * X)],
        ["line 403 .* another table"],
        {},
        X,
    ),
    "a second table under years": ([YEARS, *rows(), YEARS, *rows(9 * X)], ["line 402"], {}, X),
    "a footnote": ([NAMES, *rows(), "Source: a survey"], ["line 402 .* a note"], {}, X),
    "a ragged row": ([NAMES, *changed(rows(), {LATE: "s,1"})], ["2 cells"], {}, without(LATE)),
    "a ragged row with a label like a comment": (
        [NAMES, *changed(rows(), {LATE: "#7,1"})],
        ["2 cells"],
        {},
        without(LATE),
    ),
    "a typo": (
        [NAMES, *changed(rows(), {LATE: "s,1,2,3,4..5"})],
        ["line 372 has '4..5' in column 'd'"],
        {},
        without(LATE),
    ),
    "stray quotes": (
        with_quotes(LATE, LATE + 3),
        ["line 372 opens a quote", "line 375 opens a quote"],
        {},
        without(LATE, LATE + 3),
    ),
    "stray quotes in the head": (
        with_quotes(20, 21),
        ["line 22 opens a quote that swallows", "line 23 opens a quote"],
        {},
        without(20, 21),
    ),
    "late thousands marks": (
        ["name;a;b;c;d", *GERMAN],
        ["decimals or thousands"],
        {"decimal": ","},
        GROWING,
    ),
    "a mark for gaps": (
        [NAMES, *marked(with_gaps(np.s_[LATE, :]), "ND")],
        ["'ND' in column 'a'"],
        {"missing_marks": "ND"},
        with_gaps(np.s_[LATE, :]),
    ),
    "a mark that fills the head": (
        [NAMES, *marked(with_gaps(np.s_[:LATE, 1]), "ND")],
        ["column 'b' starts with words, but has .* at line 372"],
        {"missing_marks": "ND"},
        with_gaps(np.s_[:LATE, 1]),
    ),
    "notes with a late number": (
        beside("note", ["ok"] * 399 + ["7"]),
        ["starts with words"],
        {"exclude": "note"},
        X,
    ),
    "notes without a heading": (
        ["a,b,c,d", *(",".join([*map(str, row), "ok"]) for row in X)],
        ["has 4 names, but its rows have 5 cells"],
        {},
        X,
    ),
    "labels, and notes without a heading": (
        [NAMES, *(f"{line},ok" for line in rows())],
        ["has 5 names"],
        {},
        X,
    ),
    "counts named Nr": (
        beside("Nr", SHUFFLED),
        ["could be an index or data"],
        {"columns": [*"abcd", "Nr"]},
        np.c_[X, SHUFFLED],
    ),
    "IDs named mID": (beside("mID", SHUFFLED), ["an index or data"], {"exclude": "mID"}, X),
    "years": (beside("year", range(1600, 2000)), ["an index"], {"exclude": "year"}, X),
    "a total": (
        [NAMES, *rows(), ",".join(["Total", *map(str, X.sum(0).round(2))])],
        ["line 402, 'Total', looks like a summary"],
        {"keep_rows": False},
        X,
    ),
    "one column with decimal commas": (
        ["a", *(f"{value:.2f}".replace(".", ",") for value in X[:, 0])],
        ["one number or two"],
        {"decimal": ","},
        X[:, :1],
    ),
    "an odd separator": (rows(sep=":"), ["no columns of numbers"], {"sep": ":"}, X),
}


def read(path, **options):
    table = open_table(rf.open_data(path, **options), Context(2))
    return table.read(0, 0, table.shape[0])


@pytest.mark.parametrize("case", CASES)
def test_following_the_advice(case, tmp_path):
    lines, causes, answer, right = CASES[case]
    path, skipped = tmp_path / "table.csv", []
    path.write_text("\n".join(lines) + "\n")
    for cause in causes:
        with pytest.raises(InputError, match=cause) as refusal:
            read(path, skip_lines=skipped)
        hint = refusal.value.hint
        assert all(f"{{{option}}}" in hint.template for option in answer)
        if not answer:
            skipped += np.ravel(hint.options["skip_lines"]).tolist()
    np.testing.assert_array_equal(read(path, skip_lines=skipped, **answer), right)


@pytest.mark.parametrize(
    ("encoding", "cause"), [("cp1252", "not utf-8"), ("utf-16-le", "a NUL byte")]
)
def test_another_encoding(encoding, cause, tmp_path):
    text = "\n".join([NAMES, *rows()]).replace("s370", "é")
    (tmp_path / "table.csv").write_text(text, encoding)
    with pytest.raises(InputError, match=f"{cause}.*encoding.*{encoding}"):
        read(tmp_path / "table.csv")
    np.testing.assert_array_equal(read(tmp_path / "table.csv", encoding=encoding), X)


def test_the_level_that_is_kept_names_the_columns(tmp_path):
    (tmp_path / "table.csv").write_text("\n".join([",p,p,q,q", NAMES, ",m,m,s,s", *rows()]))
    with pytest.raises(InputError, match=r"by line 2, give skip_lines=\(1, 3\)"):
        read(tmp_path / "table.csv")
    model = rf.PCA(1).fit(rf.open_data(tmp_path / "table.csv", skip_lines=(1, 3)))
    assert list(model.feature_names_in_) == list("abcd")


def test_a_late_decimal_comma_that_is_plain_needs_no_advice(tmp_path):
    lines = changed(GERMAN, {LATE - 1: "s;0,5;1,25;2,5;3"})
    (tmp_path / "table.csv").write_text("\n".join(["name;a;b;c;d", *lines]))
    right = GROWING.astype(float)
    right[LATE - 1] = 0.5, 1.25, 2.5, 3
    np.testing.assert_array_equal(read(tmp_path / "table.csv"), right)


def test_what_r_and_numpy_write(tmp_path):
    frame = pd.DataFrame(X, [f"s{i}" for i in range(len(X))])
    (tmp_path / "r.txt").write_text(
        '"400" "410" "420" "430"\n' + frame.to_csv(sep=" ", header=False)
    )
    assert list(rf.PCA(1).fit(tmp_path / "r.txt").feature_names_in_) == ["400", "410", "420", "430"]
    np.savetxt(tmp_path / "numpy.txt", X, header="a b c d", footer="end of data")
    for name in "r.txt", "numpy.txt":
        np.testing.assert_array_equal(read(tmp_path / name), X)
