"""Each row of the table: name -> (target ratio, function that loads the data and gives a Race)."""

from . import pairs, pca, samples, streams

WORKLOADS = {**pca.WORKLOADS, **pairs.WORKLOADS, **streams.WORKLOADS, **samples.WORKLOADS}
