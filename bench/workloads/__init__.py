"""Each row of the table: name -> (target ratio, function that loads the data and gives a Race)."""

from . import pca, samples, streams

WORKLOADS = {**pca.WORKLOADS, **streams.WORKLOADS, **samples.WORKLOADS}
