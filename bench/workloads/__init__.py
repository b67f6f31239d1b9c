"""Each row of the table: name -> (target ratio, function that loads the data and gives a Race)."""

from . import (
    batches,
    cells,
    containers,
    everyday,
    genotypes,
    pairs,
    pca,
    permutations,
    samples,
    spectra,
    storage,
    streams,
    tables,
    windows,
)

WORKLOADS = {
    name: row
    for module in (
        pca,
        everyday,
        cells,
        containers,
        tables,
        genotypes,
        storage,
        streams,
        samples,
        pairs,
        permutations,
        spectra,
        batches,
        windows,
    )
    for name, row in module.WORKLOADS.items()
}
