"""Searches over a directed graph. None recurses, since a chain can be as long as the rule set."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

type Edges = Mapping[str, Iterable[str]]


def reach(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """Every vertex that can be reached, with the one before it on a shortest way there."""
    came_from = {start: start for start in starts}
    queue = deque(came_from)
    while queue:
        vertex = queue.popleft()
        for target in following(vertex):
            if target not in came_from:
                came_from[target] = vertex
                queue.append(target)
    return came_from


def shortest_path(edges: Edges, start: str, end: str) -> list[str]:
    came_from = reach([start], lambda vertex: edges[vertex])
    path = [end]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def components(edges: Edges) -> dict[str, int]:
    """Each vertex's strongly connected component (Tarjan), with targets before their sources."""
    component: dict[str, int] = {}
    low: dict[str, int] = {}
    unplaced: list[str] = []
    for root in edges:
        if root in low:
            continue
        walk = [(root, low.setdefault(root, len(low)), iter(edges[root]))]
        unplaced.append(root)
        while walk:
            vertex, number, targets = walk[-1]
            for target in targets:
                if target not in low:
                    walk.append((target, low.setdefault(target, len(low)), iter(edges[target])))
                    unplaced.append(target)
                    break
                if target not in component and low[target] < low[vertex]:
                    low[vertex] = low[target]
            else:
                walk.pop()
                if low[vertex] == number:
                    while vertex not in component:
                        component[unplaced.pop()] = number
                else:
                    parent = walk[-1][0]
                    low[parent] = min(low[parent], low[vertex])
    return component
