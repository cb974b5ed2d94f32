"""The directions along which oblique trees cut."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from gpuforest.backends.array.primitives import Segments, flat, pick, sort_with_order
from gpuforest.backends.array.proposals import Nodes, Proposal, Search, can_screen_bins
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.engine.grow import Plan

# The features of some candidates: (n_candidates, n_nodes, n_terms) int64.
Choose = Callable[[Nodes, slice], Array]

_FEATURES, _COEFFICIENTS, _OUTPUT = range(keys.FIRST_CUT, keys.FIRST_CUT + 3)
_FIXED_POINT, _FARTHEST = 2.0**22, 2.0**9  # times a weight below 2^31, a sum fits int64
_FIRST_SINGLES = 256
_CELLS_AT_ONCE = 2**23


def single_features(n_pooled: int, plan: Plan) -> tuple[Search, ...]:
    """Features on their own, for nodes that no sum can split: ever more, until one can.

    In a wide sparse table that is most nodes, which could not afford to try every feature.
    """

    def propose(n_tried: int, nodes: Nodes, lines: slice) -> Proposal:
        xp = nodes.amounts.nodes.xp
        first = n_tried + keys.below(keys.derive_for(nodes.level.key, _FEATURES), n_pooled)
        place = (first + xp.arange(lines.start, lines.stop)[:, None]) % n_pooled
        return Proposal(nodes.pooled(place[..., None]), xp.ones((*place.shape, 1)))

    bounds = [0]
    while bounds[-1] < n_pooled:
        bounds.append(min(max(4 * bounds[-1], _FIRST_SINGLES), n_pooled))
    search = partial(Search, is_screened=can_screen_bins(plan.target, plan.rules))
    return tuple(search(partial(propose, a), b - a) for a, b in pairwise(bounds))


def random_features(n_terms: int, nodes: Nodes, lines: slice) -> Array:
    """Distinct ones for each candidate, by Floyd's sampling. A turn then evens out their order."""
    xp, n_pooled = nodes.amounts.nodes.xp, nodes.n_pooled
    draws = _keys(nodes, _FEATURES, lines, n_terms + 1)
    places = xp.empty((*draws.shape[:2], n_terms), dtype=xp.int64)
    for term, last in enumerate(range(n_pooled - n_terms, n_pooled)):
        place = keys.below(draws[..., term], last + 1)
        is_repeat = xp.any(places[..., :term] == place[..., None], axis=-1)
        places[..., term] = xp.where(is_repeat, last, place)
    return nodes.pooled((places + keys.below(draws[..., -1:], n_pooled)) % n_pooled)


def all_features(nodes: Nodes, lines: slice) -> Array:
    xp, shape = nodes.amounts.nodes.xp, (1, nodes.level.n_nodes, nodes.n_pooled)
    return nodes.pooled(xp.broadcast_to(xp.arange(nodes.n_pooled), shape))


def random_sums(n_candidates: int, n_terms: int, plan: Plan) -> Search:
    """Breiman's: random features, with coefficients uniform on [-1, 1]."""

    def propose(nodes: Nodes, lines: slice) -> Proposal:
        coefficient = 2 * keys.uniform(_keys(nodes, _COEFFICIENTS, lines, n_terms)) - 1
        return Proposal(random_features(n_terms, nodes, lines), coefficient)

    return Search(propose, n_candidates, is_screened=can_screen_bins(plan.target, plan.rules))


def central_axes(choose: Choose, n_candidates: int, n_terms: int, has_classes: bool) -> Search:
    """Ho's: the line through the means of the two classes that lie farthest apart.

    A quantity makes two classes: above the node's mean, and the rest.
    """
    propose = partial(_central_axes, choose, has_classes)
    return Search(propose, n_candidates, n_reads=n_candidates * n_terms // 4)


def _central_axes(choose: Choose, has_classes: bool, nodes: Nodes, lines: slice) -> Proposal:
    xp, feature = nodes.amounts.nodes.xp, choose(nodes, lines)
    means, classes = _class_means(nodes, feature, _labels(nodes, has_classes))
    n_lines, _, n_terms = feature.shape
    if classes.n_elements == 2 * classes.n_segments and bool(xp.all(classes.size == 2)):
        axis = means[..., 1::2] - means[..., 0::2]
    else:
        axis = _longest_differences(means, classes)
    axis = xp.permute_dims(axis, (0, 2, 1))

    # The heaviest term goes first, so that only a gap in it makes the sum missing.
    heaviest = as_int(xp.argmax(xp.abs(axis), axis=-1))[..., None]
    first = xp.reshape(xp.arange(n_lines * classes.n_segments), heaviest.shape) * n_terms
    order = first + (heaviest + xp.arange(n_terms)) % n_terms
    axis = pick(axis, order)
    return Proposal(pick(feature, order), axis / xp.where(axis[..., :1] == 0, 1.0, axis[..., :1]))


def _labels(nodes: Nodes, has_classes: bool) -> Array:
    """The int64 class of each entry. With several outputs, each node draws one."""
    amounts, of_nodes = nodes.amounts, nodes.amounts.nodes
    xp, value = of_nodes.xp, amounts.value[0, :]
    if (n_targets := amounts.value.shape[0]) > 1:
        output = keys.below(keys.derive_for(nodes.level.key, _OUTPUT), n_targets)
        first = of_nodes.spread(output * of_nodes.n_elements)
        value = pick(amounts.value, first + xp.arange(of_nodes.n_elements))
    if has_classes:
        return value
    mean = of_nodes.sum(amounts.weight * value) // of_nodes.sum(amounts.weight)
    return as_int(value > of_nodes.spread(mean))


def _class_means(nodes: Nodes, feature: Array, labels: Array) -> tuple[Array, Segments]:
    """(n_lines, n_terms, n_cells), with a cell for each class in each node; and the nodes' cells.

    Sums are integers, so that they do not depend on the device. A gap counts as the centre.
    """
    amounts, xp = nodes.amounts, nodes.amounts.nodes.xp
    n_classes, (n_lines, n_nodes, n_terms) = int(xp.max(labels)) + 1, feature.shape
    cell_keys, order = sort_with_order(amounts.nodes.owner * n_classes + labels)
    cells, weight = Segments.of_equal(cell_keys), pick(amounts.weight, order)
    by_class = nodes._replace(amounts=amounts._replace(rows=pick(amounts.rows, order)))
    lines, sums = xp.reshape(flat(xp.permute_dims(feature, (0, 2, 1))), (-1, n_nodes)), []
    for some in runs(lines.shape[0], _CELLS_AT_ONCE // cells.n_elements):
        values = by_class.read(lines[some, :])
        values[xp.isnan(values)] = 0.0
        values *= _FIXED_POINT
        fixed = as_int(values.clip(-_FARTHEST * _FIXED_POINT, _FARTHEST * _FIXED_POINT, out=values))
        fixed *= weight
        sums.append(cells.sum(fixed))
    means = as_float(xp.concat(sums)) / as_float(cells.sum(weight))
    classes = Segments.of_equal(pick(cell_keys, cells.start) // n_classes)
    return xp.reshape(means, (n_lines, n_terms, -1)), classes


def _longest_differences(means: Array, classes: Segments) -> Array:
    """Between two of each node's cells: (n_lines, n_terms, n_nodes)."""
    xp, (n_lines, n_terms, n_cells) = classes.xp, means.shape
    cell = xp.arange(n_cells)
    partners = Segments.of_sizes(cell - classes.spread(classes.start) + 1)  # itself, and all before
    later, earlier = partners.owner, partners.count_from(classes.spread(classes.start))
    distance = xp.zeros((n_lines, partners.n_elements), dtype=xp.float64)
    for term in range(n_terms):
        line = means[:, term, :]
        distance += xp.square(xp.take(line, later, axis=1) - xp.take(line, earlier, axis=1))
    pairs = Segments(pick(partners.bounds, classes.bounds))
    is_longest = distance == pairs.spread(pairs.max(distance))
    pair = pairs.min(xp.where(is_longest, xp.arange(pairs.n_elements), pairs.n_elements))
    first = xp.reshape(xp.arange(n_lines * n_terms) * n_cells, (n_lines, n_terms, 1))
    ends = [pick(means, first + pick(end, pair)[:, None, :]) for end in (later, earlier)]
    return ends[0] - ends[1]


def _keys(nodes: Nodes, purpose: int, lines: slice, n: int) -> Array:
    """(n_lines, n_nodes, n)"""
    xp = nodes.amounts.nodes.xp
    index = xp.arange(lines.start, lines.stop)[:, None, None] * n + xp.arange(n)
    return keys.derive(keys.derive_for(nodes.level.key, purpose)[:, None], index)
