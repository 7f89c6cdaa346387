"""All features' hierarchies as one graph, on bases that may be coarser than the search's."""

import numpy as np
from scipy import sparse

from sepspline.basis import Basis, BSplineBasis, CategoricalBasis, PeriodicBasis, WithMissing
from sepspline.basis.coarsened import coarsened
from sepspline.basis.hierarchy import Hierarchy
from sepspline.basis.product import ProductSpace
from sepspline.features import Feature
from sepspline.kernels.adam_update import NodeGraph
from sepspline.kernels.layout import Array
from sepspline.solvers.protocol import SearchContext


def _build_hierarchy(basis: Basis, masses: Array) -> Hierarchy:
    """A missing number starts from the feature's average effect."""
    if isinstance(basis, WithMissing) and not isinstance(basis.present, CategoricalBasis):
        return basis.hierarchy.with_last_at_average(masses[:-1])
    return basis.hierarchy


def _build_graph(trees: list[Hierarchy], bases: list[Basis]) -> NodeGraph:
    first_node = np.cumsum([0, *(len(tree.levels) for tree in trees)])
    offsets = np.repeat(first_node[:-1], [len(tree.shares) for tree in trees])
    children = np.concatenate([tree.children for tree in trees]) + offsets
    parents = np.concatenate([tree.parents for tree in trees]) + offsets
    link_weights = np.concatenate([tree.shares for tree in trees])
    links = np.argsort(children, kind="stable")
    links = links[link_weights[links] != 0]
    sizes = [basis.size for basis in bases]
    leaves = np.full(first_node[-1], -1)
    rows = np.arange(sum(sizes))
    leaves[rows + np.repeat(first_node[1:] - np.cumsum(sizes), sizes)] = rows
    return NodeGraph(
        first_node=first_node,
        first_link=np.searchsorted(children[links], np.arange(len(leaves) + 1)),
        parents=parents[links],
        link_weights=link_weights[links].astype(np.float32),
        leaves=leaves,
    )


def _get_span_range(feature: Feature) -> tuple[float, float]:
    """The pieces between a feature's bounds, or none if input noise makes no sense for it."""
    basis = feature.basis
    if not isinstance(basis, BSplineBasis | PeriodicBasis) or basis.size <= 2:
        return 0.0, 0.0
    first = float(np.searchsorted(basis.pieces.starts, basis.knots[0]))
    return first, first + len(basis.knots) - 1


class Parameterization:
    """What all runs with at most `n_basis` basis functions for each numeric feature share."""

    def __init__(self, context: SearchContext, n_basis: int) -> None:
        pairs = [coarsened(basis, n_basis) for basis in context.problem.bases]
        self.bases = [basis for basis, _ in pairs]
        self.masses = [
            masses if refinement is None else masses @ refinement
            for masses, (_, refinement) in zip(context.masses, pairs, strict=True)
        ]
        trees = list(map(_build_hierarchy, self.bases, self.masses, strict=True))
        self.graph = _build_graph(trees, self.bases)
        self.depths = np.concatenate([tree.levels for tree in trees])  # -1 for a constant
        self.span_ranges = np.array([_get_span_range(feature) for feature in context.features])
        is_level = np.concatenate(
            [
                np.arange(basis.size)
                >= (basis.size - feature.has_missing) * (feature.levels is None)
                for feature, basis in zip(context.features, self.bases, strict=True)
            ]
        )
        # The rows of each level or missing value, and NaN for the nodes of a spline.
        self.level_counts = np.full(len(self.depths), np.nan)
        counts = np.concatenate(self.masses) * context.problem.n_rows
        self.level_counts[self.graph.leaves >= 0] = np.where(is_level, counts, np.nan)
        self._n_outputs = len(context.problem.constant)
        self._spaces: dict[int, ProductSpace] = {}
        self._refinement = sparse.block_diag(
            [
                sparse.eye_array(basis.size) if refinement is None else sparse.coo_array(refinement)
                for basis, refinement in pairs
            ],
            format="csr",
        )

    def get_space(self, rank: int) -> ProductSpace:
        if rank not in self._spaces:
            self._spaces[rank] = ProductSpace(self.bases, rank, self._n_outputs, np.float32)
        return self._spaces[rank]

    def refine_coefficients(self, coefficients: Array) -> Array:
        """The same factors on the search's bases."""
        return self._refinement @ coefficients
