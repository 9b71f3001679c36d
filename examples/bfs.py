"""Breadth-first search of a random graph: one launch for each level, on one open device.

python examples/bfs.py [--nodes N] [--engine E]
"""

import argparse
import sys
from collections import deque
from pathlib import Path

import numpy as np

import ndpipe

UNREACHED = -1
EDGES_PER_NODE = 3


def search(device: ndpipe.Device, edges: np.ndarray, nodes: int) -> tuple[list[int], int]:
    """Each node's distance from node 0 along (from, to) edges, and the cycles that it took."""
    by_target = edges[np.argsort(edges[:, 1])]
    starts = np.searchsorted(by_target[:, 1], np.arange(nodes + 1)).astype(np.int32)
    sources = by_target[:, 0].astype(np.int32)
    level = np.full(nodes, UNREACHED, np.int32)
    level[0] = 0
    next_level = np.zeros_like(level)
    changed = np.ones(1, np.int32)
    depth = cycles = 0
    while changed[0]:
        changed[0] = 0
        args = [starts, sources, level, next_level, changed, depth]
        result = device.run(ndpipe.Launch("expand", args, global_size=(nodes,)))
        cycles += result.cycles or 0
        level, next_level = next_level, level
        depth += 1
    return level.tolist(), cycles


def search_in_python(edges: np.ndarray, nodes: int) -> list[int]:
    neighbours: list[list[int]] = [[] for _ in range(nodes)]
    for source, target in edges.tolist():
        neighbours[source].append(target)
    level = [0] + [UNREACHED] * (nodes - 1)
    queue = deque([0])
    while queue:
        node = queue.popleft()
        for neighbour in neighbours[node]:
            if level[neighbour] == UNREACHED:
                level[neighbour] = level[node] + 1
                queue.append(neighbour)
    return level


def main() -> int:
    parser = argparse.ArgumentParser(description="Search a random graph, breadth first.")
    parser.add_argument("--nodes", type=int, default=1024)
    parser.add_argument("--engine", default="verilator")
    args = parser.parse_args()
    if args.nodes < 1:
        parser.error("--nodes must be at least 1")
    sources = np.repeat(np.arange(args.nodes), EDGES_PER_NODE)
    targets = np.random.default_rng(1).integers(0, args.nodes, len(sources))
    edges = np.column_stack([sources, targets])

    try:
        design = ndpipe.build(Path(__file__).with_name("bfs.cl"))
        with design.open(engine=args.engine) as device:
            level, cycles = search(device, edges, args.nodes)
    except ndpipe.Error as error:
        print(error, file=sys.stderr)
        return 1

    if level != search_in_python(edges, args.nodes):
        print("the levels differ from those found in Python", file=sys.stderr)
        return 1
    reached = args.nodes - level.count(UNREACHED)
    took = f" and {cycles} cycles" if cycles else ""
    print(f"reached {reached} of {args.nodes} nodes in {max(level) + 1} launches{took}")
    print("the levels equal those found in Python")
    return 0


if __name__ == "__main__":
    sys.exit(main())
