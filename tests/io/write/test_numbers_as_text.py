import numpy as np
import pytest

from rgdfast._io.write.numbers_as_text import tabulated


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_numbers_read_back_the_same_and_words_are_untouched(dtype):
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(200, 3)) * 10.0 ** generator.integers(-40, 37, (200, 3))
    numbers = numbers.astype(dtype)
    words = np.array([['a"b', "é,c"]] * 200, object)
    cells = np.array([line.split("\t") for line in tabulated(words, numbers).decode().splitlines()])
    np.testing.assert_array_equal(cells[:, :2], words)
    np.testing.assert_array_equal(cells[:, 2:].astype(dtype), numbers)
