"""From the engine's numbers for leaves to the numbers for nodes that users see."""

from typing import Any

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.nodes import decision_paths
from gpuforest.core.topology import leaf_node_ids
from gpuforest.tables.arrays import beside, device_of, on_host
from gpuforest.tables.sparse import as_configured


def leaf_ids(forest: Forest, leaves: Array) -> Array:
    """The result of `find_leaves` as int64 places in the depth-first order of each tree's nodes."""
    with device_of(leaves):
        places = leaves + beside(forest.leaf_start[:-1], leaves)
        places[...] = beside(leaf_node_ids(forest), leaves)[places]
    return places


def paths(forest: Forest, leaves: Array) -> Any:
    """The nodes on the way to the result of `find_leaves`, as a CSR matrix on the host."""
    return as_configured(decision_paths(forest, on_host(leaves)))
