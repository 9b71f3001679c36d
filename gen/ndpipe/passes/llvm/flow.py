"""A function's control flow as nested regions, each free of cycles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ndpipe.frontend.llvm import Block, Function

Edge = tuple[str, str]
_END = ""


@dataclass(eq=False)
class Flow:
    """A function or a loop's body. A node is a block, or an inner loop under its header's label."""

    header: str
    blocks: set[str]
    """Those of inner loops too."""
    loops: dict[str, Flow] = field(default_factory=dict[str, "Flow"])
    nodes: list[str] = field(default_factory=list[str])
    """Each after all that lead to it."""
    incoming: dict[str, list[tuple[str, Edge]]] = field(
        default_factory=dict[str, list[tuple[str, Edge]]]
    )
    """The edges into each node, with the node that each comes from."""
    repeats: list[tuple[str, Edge]] = field(default_factory=list[tuple[str, Edge]])
    exits: list[tuple[str, Edge]] = field(default_factory=list[tuple[str, Edge]])
    dominator: dict[str, str] = field(default_factory=dict[str, str])
    """The nearest node on every path to a node."""
    rejoins: set[str] = field(default_factory=set[str])
    """The nodes that are reached whenever their dominator is."""


def successors(block: Block) -> list[str]:
    last = block.instructions[-1]
    return list(dict.fromkeys(last.labels)) if last.opcode == "br" else []


def analyse(function: Function) -> Flow:
    """The flow must be reducible, so that every edge that goes back leads to a loop's header."""
    following = {block.label: successors(block) for block in function.blocks}
    order = _reverse_postorder(function.blocks[0].label, following)
    rank = {label: k for k, label in enumerate(order)}
    preceding: dict[str, list[str]] = defaultdict(list)
    for label in order:
        for target in following[label]:
            preceding[target].append(label)
    bodies: dict[str, set[str]] = {}
    for header in order:
        pending = [label for label in preceding[header] if rank[label] >= rank[header]]
        while pending:
            body = bodies.setdefault(header, {header})
            if (label := pending.pop()) not in body:
                body.add(label)
                pending += preceding[label]
    return _nest(Flow(order[0], set(order)), order, following, bodies)


def _reverse_postorder(entry: str, following: Mapping[str, list[str]]) -> list[str]:
    """Visits the last successor first, so that the result follows the source."""
    order: list[str] = []
    seen = {entry}
    stack = [(entry, list(following[entry]))]
    while stack:
        label, unvisited = stack[-1]
        if not unvisited:
            order.append(label)
            stack.pop()
        elif (target := unvisited.pop()) not in seen:
            seen.add(target)
            stack.append((target, list(following[target])))
    return order[::-1]


def _nest(
    flow: Flow, order: list[str], following: Mapping[str, list[str]], bodies: Mapping[str, set[str]]
) -> Flow:
    inside_loops: set[str] = set()
    onward: dict[str, list[str]] = {}
    rank = {label: k for k, label in enumerate(order)}
    for label in order:
        if label in inside_loops:
            continue
        edges = [(label, target) for target in following[label]]
        if label in bodies and label != flow.header:
            inner_order = sorted(bodies[label], key=rank.__getitem__)
            inner = _nest(Flow(label, bodies[label]), inner_order, following, bodies)
            flow.loops[label] = inner
            inside_loops |= inner.blocks
            edges = [edge for _, edge in inner.exits]
        flow.nodes.append(label)
        onward[label] = [_connect(flow, label, edge) for edge in edges] or [_END]
    sources = {node: [source for source, _ in flow.incoming.get(node, [])] for node in flow.nodes}
    flow.dominator = _dominators(flow.nodes, sources)
    after = _dominators([_END, *reversed(flow.nodes)], onward)
    flow.rejoins = {node for node, above in flow.dominator.items() if after[above] == node}
    return flow


def _connect(flow: Flow, node: str, edge: Edge) -> str:
    target = edge[1]
    if target == flow.header or target not in flow.blocks:
        (flow.repeats if target == flow.header else flow.exits).append((node, edge))
        return _END
    flow.incoming.setdefault(target, []).append((node, edge))
    return target


def _dominators(order: Sequence[str], preceding: Mapping[str, list[str]]) -> dict[str, str]:
    rank = {node: k for k, node in enumerate(order)}
    nearest: dict[str, str] = {}
    for node in order[1:]:
        # Latest first, so that a chain of exits is climbed only once.
        common, *others = sorted(preceding[node], key=rank.__getitem__, reverse=True)
        for other in others:
            while common != other:
                if rank[common] > rank[other]:
                    common = nearest[common]
                else:
                    other = nearest[other]
        nearest[node] = common
    return nearest
