"""Rules that choose columns from the data. Pass one to `PCA` as `features`."""

from rgdfast._prepare.common_variants import CommonVariants
from rgdfast._prepare.variable_genes import VariableGenes

__all__ = ["CommonVariants", "VariableGenes"]
