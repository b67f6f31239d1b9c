"""Rules that choose columns from the data. Pass one to `PCA` as `features`."""

from rgdfast._prepare.common_variants import CommonVariants

__all__ = ["CommonVariants"]
