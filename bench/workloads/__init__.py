"""Each row of the table: name -> (target ratio, function that loads the data and gives a Race)."""

from . import pca

WORKLOADS = {**pca.WORKLOADS}
