"""Connected components of a graph, by union-find with path halving."""

from collections import defaultdict
from collections.abc import Iterable


def components(links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The connected sets of the linked numbers, each in order. SciPy's routine takes longer to import than to run."""
    parent: dict[int, int] = {}

    def root(number: int) -> int:
        while parent.setdefault(number, number) != number:
            parent[number] = number = parent[parent[number]]
        return number

    for one, other in links:
        parent[root(one)] = root(other)
    sets = defaultdict(list)
    for number in sorted(parent):
        sets[root(number)].append(number)
    return list(sets.values())
