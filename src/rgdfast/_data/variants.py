"""What is known of a genotype table's columns: `Schema.variants`, with a row for each."""

from collections.abc import Callable, Iterator

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, Packed, to_dense
from rgdfast._data.matching import ABSENT, REPEATED, match
from rgdfast._errors import InputError, Wording

CHROMOSOME, ID, POSITION, COUNTED_ALLELE, OTHER_ALLELE = range(5)
ALLELES = slice(COUNTED_ALLELE, None)
PLOIDY = 2
NO_ID = "."
UNSEEN_ALLELES = ("0", ".")  # PLINK's codes, where nobody in the file carries a second allele

HUMAN_AUTOSOMES = 22
NUMBERED_AFTER_AUTOSOMES = "X", "Y", "XY", "MT"
HUMAN_REGIONS = "PAR1", "PAR2"  # numbered after those. Like XY, they are pseudo-autosomal
NON_AUTOSOMES = {"X", "Y", "MT"}
OTHER_SPELLINGS = {"0X": "X", "0Y": "Y", "0M": "MT", "M": "MT"}


def variant_names(variants: Array, allele: int = COUNTED_ALLELE) -> Array:
    """Like "rs12:A", for a column that counts the copies of A at rs12."""
    pairs = zip(variants[:, ID], variants[:, allele], strict=True)
    return np.fromiter(map(":".join, pairs), object, len(variants))


def variants_named(names: Array) -> Array:
    """As much as `variant_names` tell: no site, and no other allele."""
    variants = np.full((len(names), OTHER_ALLELE + 1), "", object)
    variants[:, [ID, COUNTED_ALLELE]] = [name.rpartition(":")[::2] for name in names]
    variants[:, OTHER_ALLELE] = UNSEEN_ALLELES[0]
    return variants


def is_unseen(alleles: Array) -> Array:
    return np.asarray((alleles == UNSEEN_ALLELES[0]) | (alleles == UNSEEN_ALLELES[1]))


def _spelled(chromosome: str) -> str:
    """One spelling for 1, 01 and chr1. A contig's name is left as it is."""
    code = chromosome.upper().removeprefix("CHR")
    code = OTHER_SPELLINGS.get(code, code)
    if code.isdecimal():
        return str(int(code))
    return code if code in NUMBERED_AFTER_AUTOSOMES + HUMAN_REGIONS else chromosome


def chromosome_names(variants: Array, autosomes: int | None) -> Array:
    """As plink2 writes them. Numbers that the species cannot have are refused. None is human."""
    chromosomes = variants[:, CHROMOSOME].tolist()
    codes = {given: _spelled(given) for given in set(chromosomes)}
    last = autosomes or HUMAN_AUTOSOMES
    numbered = NUMBERED_AFTER_AUTOSOMES + (HUMAN_REGIONS if last == HUMAN_AUTOSOMES else ())
    names = {str(number): name for number, name in enumerate(numbered, last + 1)}

    present, fault = set(codes.values()), None
    highest = max((int(code) for code in present if code.isdecimal()), default=0)
    if highest > last + len(numbered):
        fault = f"chromosome {highest}"
    elif autosomes is None and {"X", str(last + 1)} <= present:
        fault = f"both X and chromosome {last + 1}"
    if fault:
        species = "a human" if autosomes is None else f"a species with {last} autosomes"
        hint = "Give the number of autosomes as {autosomes}: 29 for cattle, or 26 for sheep."
        cause = f"There are variants on {fault}, which {species} cannot have."
        raise InputError(cause, Wording(hint, autosomes=...), "setting")
    named = {given: names.get(code, code) for given, code in codes.items()}
    return np.fromiter(map(named.__getitem__, chromosomes), object, len(chromosomes))


def is_autosomal(variants: Array, autosomes: int | None) -> Array:
    names = chromosome_names(variants, autosomes)
    return ~np.fromiter(map(NON_AUTOSOMES.__contains__, names), bool, len(names))


def match_variants(wanted: Array, given: Array) -> tuple[Array, Array]:
    """As `match` gives; and whether each variant that is found counts the other allele there."""
    places = match(wanted[:, ID], given[:, ID], by_order=False)
    has_sites = bool(wanted[0, POSITION])
    if has_sites:
        places[wanted[:, ID] == NO_ID] = REPEATED
    for keys in (_sites, _sites_and_alleles) if has_sites else (variant_names,):
        _part_repeats(places, wanted, given, keys)
    if not has_sites:
        lost = np.flatnonzero(places == ABSENT)
        if (match(wanted[lost, ID], given[:, ID]) != ABSENT).any():
            swapped = variant_names(given, OTHER_ALLELE)
            places[lost] = match(variant_names(wanted[lost]), swapped, by_order=False)
    if (is_repeated := places == REPEATED).any():
        places[is_repeated] = _in_order(wanted, given)[is_repeated]

    found = np.flatnonzero(places >= 0)
    ours, theirs = wanted[found, ALLELES], given[places[found], ALLELES]
    direct, swapped = _agreement(ours, theirs), _agreement(ours, theirs[:, ::-1])
    flipped = np.zeros(len(wanted), bool)
    flipped[found] = swapped > direct
    places[found[np.maximum(direct, swapped) < 0]] = ABSENT
    return places, flipped


def _part_repeats(
    places: Array, wanted: Array, given: Array, keys: Callable[[Array], Array]
) -> None:
    """Looks for the REPEATED again, by keys that say more."""
    repeated = np.flatnonzero(places == REPEATED)
    if repeated.size:
        rivals = np.flatnonzero(match(given[:, ID], wanted[repeated, ID], False) != ABSENT)
        found = match(keys(wanted[repeated]), keys(given[rivals]), by_order=False)
        found[found >= 0] = rivals[found[found >= 0]]
        places[repeated] = found


def _site_texts(variants: Array) -> Iterator[str]:
    spellings = {given: _spelled(given) for given in set(variants[:, CHROMOSOME])}
    sites = variants[:, [CHROMOSOME, ID, POSITION]].tolist()
    return (f"{name} {spellings[chromosome]} {position}" for chromosome, name, position in sites)


def _sites(variants: Array) -> Array:
    return np.fromiter(_site_texts(variants), object, len(variants))


def _sites_and_alleles(variants: Array) -> Array:
    alleles = np.sort(variants[:, ALLELES], axis=1)
    return np.asarray(_sites(variants) + " " + alleles[:, 0] + " " + alleles[:, 1])


def _in_order(wanted: Array, given: Array) -> Array:
    """Places by name, where nothing but order tells variants apart. A fit may have left out X."""
    names, places = variant_names(wanted), np.full(len(wanted), REPEATED)
    others = variant_names(given)
    for is_rival in np.ones(len(given), bool), _may_be_autosomal(given):
        found = match(names, others[is_rival])
        if (found >= 0).all():
            return np.flatnonzero(is_rival)[found]
    return places


def _may_be_autosomal(variants: Array) -> Array:
    try:
        return is_autosomal(variants, None)
    except InputError:  # not human, so only the names X, Y and MT are known
        return is_autosomal(variants, np.iinfo(np.int32).max)


def _agreement(ours: Array, theirs: Array) -> Array:
    """For pairs of alleles: how many are equal, or -1 if two differ. An unseen one may be any."""
    are_seen, are_equal = ~(is_unseen(ours) | is_unseen(theirs)), ours == theirs
    return np.where((are_seen & ~are_equal).any(axis=1), -1, (are_seen & are_equal).sum(axis=1))


def recounted(block: Block, flipped: Array, axis: int, missing: float | None) -> Block:
    """Counts of the other allele, in the `flipped` lines (axis 1) or entries (axis 0)."""
    if not isinstance(block, Packed):
        calls = to_dense(block)
        is_changed = (flipped[:, None] if axis else flipped) & (calls != missing)
        return np.where(is_changed, PLOIDY - calls, calls)
    if axis:
        mask = flipped[:, None] * np.uint8(0xFF)
    else:
        mask = np.packbits(np.repeat(flipped, 2), bitorder="little")
    codes = block.codes  # 00 and 11 change places
    are_homozygous = ~(codes ^ (codes >> 1)) & 0x55
    return block._replace(codes=codes ^ (3 * are_homozygous & mask))
