"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

from rgdfast import __version__

EXIT_CODES = """exit codes:
  0  done      2  bad input or usage    3  did not converge (outputs are written)
  1  the system failed, as on a full disk"""
SCORE_TARGETS = ".npy, .csv, .tsv, .parquet, or FOLDER/ for a Parquet file per shard"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def count_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return float(text)


def names(text: str) -> list[str]:
    import csv

    return next(csv.reader([text], skipinitialspace=True))


def l2_or_sum(text: str) -> str | float:
    return text if text == "l2" else float(text)


def features(text: str) -> str | list[str]:
    """One name may be that of an annotation, so it is not put in a list."""
    if not text.startswith("@"):
        return names(text) if "," in text else text
    try:
        with open(text[1:], encoding="utf-8-sig") as file:
            return [line.strip() for line in file if line.strip()]
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text[1:]}: {error.strerror}") from None


def separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def lines(text: str) -> list[int]:
    ranges = (part.partition("-") for part in text.split(","))
    return [n for first, _, last in ranges for n in range(int(first), int(last or first) + 1)]


def _reading(parser: Any) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument("--columns", type=names, metavar="A,B", help="the columns of a table to use")
    group.add_argument(
        "--exclude", type=names, default=(), metavar="A,B", help="columns to leave out"
    )
    group.add_argument("--key", help="the array in an HDF5, Zarr, .npz or .h5ad file")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table has a row of names"
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark: . or ,"
    )
    group.add_argument("--encoding", help="a table's encoding (default: UTF-8, or as it is marked)")
    group.add_argument("--sep", type=separator, help="what separates cells: , or ; or tab or space")
    group.add_argument("--rows", type=names, metavar="A,B", help="the labels of the rows to use")
    group.add_argument("--transpose", action="store_true", help="each column is a sample")
    group.add_argument(
        "--missing-marks", type=names, default=(), metavar="A,B", help="more cells to read as NaN"
    )
    group.add_argument(
        "--skip-lines", type=lines, default=(), metavar="1-3,7", help="a table's lines to leave out"
    )
    group.add_argument(
        "--keep-rows",
        action=argparse.BooleanOptionalAction,
        help="whether rows like Total, and rows of empty cells, are data",
    )


def _running(parser: Any, solves: bool = True) -> None:
    group = parser.add_argument_group("running")
    if solves:
        group.add_argument("--tol", type=float, help="the largest relative residual")
        group.add_argument(
            "--max-passes", type=float, metavar="N", help="the most reads of the data"
        )
        group.add_argument("--seed", type=int, default=0, dest="random_state", metavar="N")
    group.add_argument("--threads", type=int, dest="n_threads", metavar="N")
    group.add_argument("--memory", metavar="SIZE", help="a cap on working memory, such as 2GB")
    group.add_argument("--json", action="store_true", help="print one JSON object")


def _fitting(parser: Any) -> None:
    parser.add_argument("--scale", action="store_true", help="give each column unit variance")
    parser.add_argument(
        "--missing", type=float, metavar="CODE", help="nan, or a code, to fill with column means"
    )
    parser.add_argument("--solver", default="auto")


def _pca(parser: Any) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files or globs")
    parser.add_argument(
        "-k",
        type=count_or_share,
        dest="n_components",
        metavar="K",
        help="how many components, or the share of variance to keep (default: all)",
    )
    _fitting(parser)
    parser.add_argument(
        "--binomial",
        action="store_const",
        const="binomial",
        dest="scale",
        help="scale genotypes by sqrt(2p(1-p))",
    )
    parser.add_argument("--no-center", action="store_false", dest="center", help="a truncated SVD")
    parser.add_argument("--whiten", action="store_true", help="give the scores unit variance")
    parser.add_argument(
        "--normalize", type=l2_or_sum, metavar="l2|SUM", help="scale each row to length 1, or a sum"
    )
    parser.add_argument("--log1p", action="store_true", help="then take log(1 + x)")
    parser.add_argument(
        "--features",
        type=features,
        metavar="A,B",
        help="then keep these columns; or those in @FILE; or a true/false column of var",
    )
    parser.add_argument("--clip", type=float, metavar="C", help="cut standardised values to -C..C")


def _scores(parser: Any) -> None:
    parser.add_argument(
        "--carry", type=names, metavar="A,B", help="columns to write beside the scores"
    )
    parser.add_argument("--dtype", choices=["float16", "float32", "float64"], help="of the scores")


def _genotypes(parser: Any) -> None:
    group = parser.add_argument_group("genotypes, with PLINK's meanings")
    group.add_argument("--keep", metavar="FILE", help="the people to use, by FID and IID")
    group.add_argument("--extract", metavar="FILE", help="the variants to use, by ID")
    group.add_argument("--geno", type=share, metavar="F", help="the most missing calls, as a share")
    group.add_argument("--maf", type=share, metavar="F", help="the least minor allele frequency")
    group.add_argument(
        "--plink", metavar="PREFIX", help="write .eigenval, .eigenvec and .eigenvec.allele"
    )


def _outputs(parser: Any) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL.npz", help="save the model")
    parser.add_argument("--plot", metavar="FILE", help="draw the fit, as .png, .pdf or .svg")


def _confounds(parser: Any) -> None:
    parser.add_argument("--confounds", metavar="FILE", help="columns that a CCA regresses out")
    parser.add_argument(
        "--confound-columns", type=names, metavar="A,B", help="the columns of that file to use"
    )


def build_parser() -> Parser:
    top = Parser(
        prog="rgdfast",
        description="Fast PCA, CCA and eigenvectors.",
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    pca = command("pca", "the principal components of the files' rows, taken together")
    _pca(pca)
    _genotypes(pca)
    _outputs(pca)
    pca.add_argument("--color", metavar="COLUMN", help="colour the plot by a column of obs")
    pca.add_argument("--scores", metavar="FILE", help=f"write the scores, as {SCORE_TARGETS}")
    _scores(pca)

    cca = command("cca", "the canonical correlations of two views")
    cca.add_argument("x", metavar="X", help="a file, or a quoted glob")
    cca.add_argument("y", metavar="Y")
    cca.add_argument("-k", type=int, default=2, dest="n_components", metavar="K")
    cca.add_argument("--ridge", type=float, default=0.0)
    cca.add_argument("--y-columns", type=names, metavar="A,B", help="as --columns, which is for X")
    cca.add_argument(
        "--y-exclude", type=names, metavar="A,B", help="for Y, in place of --exclude; '' for none"
    )
    cca.add_argument("--y-key", help="as --key, which is for X")
    _fitting(cca)
    _confounds(cca)
    cca.add_argument("--permutations", type=int, metavar="N", help="run a permutation test")
    cca.add_argument(
        "--groups", metavar="NAME", help="a column of X's file that marks related rows"
    )
    cca.add_argument(
        "--held-out", nargs="+", metavar="FILE", help="test on new rows: X, Y and any confounds"
    )
    _outputs(cca)
    cca.add_argument("--scores", nargs=2, metavar=("X_FILE", "Y_FILE"), help="write the scores")

    eigh = command("eigh", "extreme eigenpairs of A v = t B v")
    eigh.add_argument("a", metavar="A")
    eigh.add_argument("b", metavar="B", nargs="?")
    eigh.add_argument("-k", type=int, required=True)
    eigh.add_argument("--which", choices=["largest", "smallest", "both"], default="largest")
    eigh.add_argument("--sigma", type=float, help="find the eigenvalues nearest this number")
    eigh.add_argument("-o", "--output", metavar="FILE.npz", help="save values and vectors")

    transform = command("transform", "the scores of new rows under a saved model")
    transform.add_argument("model", metavar="MODEL")
    transform.add_argument("inputs", nargs="+", metavar="INPUT")
    transform.add_argument("-o", "--output", required=True, metavar="FILE", help=SCORE_TARGETS)
    _scores(transform)
    _confounds(transform)

    transform.add_argument(
        "--least-squares", action="store_true", help="fit the scores to the values that a row has"
    )

    batch = command("batch", "a PCA of each file by itself; run it again to resume")
    _pca(batch)
    batch.add_argument("--out-dir", required=True, metavar="DIR")
    batch.add_argument(
        "--scores", choices=["npy", "csv", "tsv"], help="write each file's scores too"
    )

    for parser in pca, cca, eigh, transform, batch:
        _reading(parser)
        _running(parser, solves=parser is not transform)

    info = command("info", "describe a saved model, or this installation")
    info.add_argument("model", metavar="MODEL", nargs="?")
    info.add_argument("--json", action="store_true", help="print one JSON object")
    return top
