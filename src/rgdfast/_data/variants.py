"""What is known of a genotype table's columns: `Schema.variants`, with a row for each."""

import numpy as np

from rgdfast._checks import Array

CHROMOSOME, ID, COUNTED_ALLELE, OTHER_ALLELE = range(4)
PLOIDY = 2
NO_ID = "."
UNSEEN_ALLELES = ("0", ".")  # PLINK's codes, where nobody in the file carries a second allele

NON_AUTOSOMES = {"X", "Y", "M", "MT"}
HUMAN_NON_AUTOSOMES = {"23", "24", "26"}  # 25 is pseudo-autosomal, and plink2 keeps it
LAST_HUMAN_CODE = 26


def variant_names(variants: Array, allele: int = COUNTED_ALLELE) -> Array:
    """Like "rs12:A", for a column that counts the copies of A at rs12."""
    pairs = zip(variants[:, ID], variants[:, allele], strict=True)
    return np.fromiter(map(":".join, pairs), object, len(variants))


def is_autosomal(variants: Array) -> Array:
    """Numbers are read as human codes, unless one is too high for that."""
    chromosomes = variants[:, CHROMOSOME].tolist()
    codes = {name: name.upper().removeprefix("CHR") for name in set(chromosomes)}
    is_human = all(int(code) <= LAST_HUMAN_CODE for code in codes.values() if code.isdecimal())
    others = NON_AUTOSOMES | HUMAN_NON_AUTOSOMES if is_human else NON_AUTOSOMES
    verdicts = {name: code not in others for name, code in codes.items()}
    return np.fromiter(map(verdicts.__getitem__, chromosomes), bool, len(chromosomes))
