"""Each inner node as a small classifier, whose neighbours vote for one of its children."""

from dataclasses import dataclass

import numpy as np

from taxokern.metric._neighbours import majority_vote, nearest, project, soft_vote
from taxokern.metric.solver._loss import rows_by_class


@dataclass(frozen=True)
class Node:
    """An inner node and the rows below it. Nodes are numbered as in the taxonomy."""

    number: int
    ancestors: tuple[int, ...]
    children: np.ndarray
    level: int  # 1 for a leaf; else one more than the highest child's
    rows: np.ndarray
    codes: np.ndarray  # each row's position in `children`

    @property
    def chooses(self) -> bool:
        """Whether it has several children. With one, it only holds the rows that it labels."""
        return len(self.children) > 1


def inner_nodes(parents: np.ndarray, row_nodes: np.ndarray) -> list[Node]:
    """Return the inner nodes, root first. A row labelled with a node counts for its ancestors."""
    levels, chooses = np.ones(len(parents), int), np.bincount(parents[1:]) > 1
    for node in range(len(parents) - 1, 0, -1):
        levels[parents[node]] = max(levels[parents[node]], levels[node] + chooses[parents[node]])

    rows, at = np.arange(len(row_nodes)), row_nodes
    steps = [np.empty((2, 0), int)]
    while len(rows):
        rows, at = rows[at > 0], at[at > 0]
        steps.append(np.stack([rows, at]))
        at = parents[at]
    rows, via = np.hstack(steps)
    # Shuffled, since ties in distance go to the earlier row and files are often sorted by class.
    order = np.lexsort((np.random.RandomState(0).permutation(len(rows)), parents[via]))
    rows, via, owners = rows[order], via[order], parents[via[order]]

    nodes: dict[int, Node] = {}
    for group in rows_by_class(parents[1:]):
        children, number = group + 1, int(parents[group[0] + 1])
        above = parents[number]
        while above >= 0 and not chooses[above]:
            above = parents[above]
        # A node that chooses nothing has no metric for its relatives to avoid.
        ancestors = (*nodes[above].ancestors, int(above)) if above >= 0 and chooses[number] else ()
        mine = slice(*np.searchsorted(owners, [number, number + 1]))
        codes = np.searchsorted(children, via[mine])
        nodes[number] = Node(number, ancestors, children, int(levels[number]), rows[mine], codes)
    return list(nodes.values())


def diagonal(metric: np.ndarray) -> np.ndarray:
    return metric if metric.ndim == 1 else np.einsum("ij,ij->i", metric, metric)


def as_matrix(metric: np.ndarray) -> np.ndarray:
    return np.diag(metric) if metric.ndim == 1 else metric @ metric.T


@dataclass(frozen=True)
class NeighbourVote:
    """The training rows `X`, and the rule by which a query's neighbours among them vote."""

    X: np.ndarray
    rule: str
    n_neighbors: int | None

    def at_node(
        self, node: Node, metric: np.ndarray, queries: np.ndarray, n_jobs: int | None = 1
    ) -> np.ndarray:
        """Return each child's fraction of the votes. The paper's rule gives the winner 1."""
        default = 2 ** (node.level - 1) if self.rule == "paper" else round(len(node.rows) ** 0.5)
        k = min(self.n_neighbors or default + 1, len(node.rows))
        references = project(self.X[node.rows], metric)
        found, distances = nearest(project(queries, metric), references, k, n_jobs=n_jobs)
        codes, n_children = node.codes[found], len(node.children)
        if self.rule == "paper":
            return 1.0 * (majority_vote(codes, n_children)[:, None] == np.arange(n_children))
        return soft_vote(codes, distances, n_children)

    def descend(
        self, nodes: list[Node], metrics: list[np.ndarray], queries: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """Return the product of the vote fractions on the path to each node, (n, n_nodes)."""
        reached = np.ones((1 + sum(len(node.children) for node in nodes), len(queries)))
        for node, metric in zip(nodes, metrics, strict=True):
            reached[node.children] = reached[node.number]
            arrived = np.flatnonzero(reached[node.number])
            if len(node.rows):
                votes = self.at_node(node, metric, queries[arrived], n_jobs).T
                reached[np.ix_(node.children, arrived)] *= votes
            else:
                reached[node.children] /= len(node.children)
        return reached.T

    def novelty_scores(self, queries: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return the Euclidean distance to the nearest rows. A metric might ignore what is new."""
        _, distances = nearest(queries, self.X, min(3, len(self.X)), n_jobs=n_jobs)
        return np.sqrt(distances.mean(axis=1))
