from .records import Array

class TopPairs:
    def __init__(self, k: int, randoms: Array, largest: int, most_steps: int) -> None: ...
