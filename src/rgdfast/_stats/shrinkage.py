"""How far the scores of rows that took no part in a fit fall short of the fitted rows' scores.

Lee, Zou and Wright (2010), Convergence and prediction of principal component scores in
high-dimensional settings. The noise is estimated from the variance that the components leave.
"""

import numpy as np

from rgdfast._checks import Array


def expected_shrinkage(variances: Array, rest: float, rows: int, columns: int) -> Array:
    """A factor up to 1 for each component. One that lies in the noise has no estimate, and gets 1.

    `rest` is the variance that the components leave out.
    """
    factors, others = np.ones(len(variances)), min(rows - 1, columns) - len(variances)
    if others <= 0 or not rest > 0:
        return factors
    aspect = columns / (rows - 1)
    spikes = variances / (rest / others / max(aspect, 1))  # over the noise in one column
    stands_out = spikes > (1 + aspect**0.5) ** 2
    # In the population, a spike s has the variance l that solves s = l (1 + aspect / (l - 1)).
    linear = spikes[stands_out] + 1 - aspect
    population = (linear + np.sqrt(np.maximum(linear**2 - 4 * spikes[stands_out], 0))) / 2
    factors[stands_out] = (population - 1) / (population + aspect - 1)
    return factors
