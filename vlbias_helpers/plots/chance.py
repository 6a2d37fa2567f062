"""What chance alone would give, beside what was seen."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..notices import InputError
from .theme import COLOURS, canvas, label, legend, themed

_BINS = 21  # odd, so that one is centred on zero


@themed
def null_histogram(by_chance: ArrayLike, observed: float, axis: str) -> Figure:
    """A histogram of a statistic under chance. Its coloured tails are the two-sided p-value.

    Args:
        by_chance: The statistic for each pattern of signs, or each shuffle of the labels.
        observed: The statistic as it was seen.
        axis: The label of the axis.

    Example:
        >>> figure = plots.null_histogram([-3, -1, 1, 3], 3, "sum of the gaps")
        >>> figure.legends[0].get_texts()[1].get_text()
        'at least as far from zero: 2 of 4'
    """
    values = np.ravel(np.asarray(by_chance, float))
    if not len(values) or not np.isfinite([*values, observed]).all():
        raise InputError("A histogram needs numbers. Leave out those that are missing.")
    reach = max(np.abs(values).max(), abs(observed)) or 1.0
    is_far = np.abs(values) >= abs(observed) - 1e-12 * reach  # ties count, whatever the rounding
    edges = np.linspace(-reach, reach, _BINS + 1) * (1 + 1e-9)
    figure, (axes,) = canvas(1, 1, 7, 3.2)
    parts = [values[~is_far], values[is_far]]
    *_, (near, far) = axes.hist(
        parts, edges, stacked=True, color=["#bbbbbb", COLOURS[1]], edgecolor="white"
    )
    seen = axes.axvline(observed, color="#000000")
    axes.axvline(-observed, color="#000000", linestyle=":")
    axes.locator_params("y", integer=True)
    axes.set(xlabel=label(axis, 70), ylabel="how many")
    handles = {
        "nearer to zero": near[0],
        f"at least as far from zero: {is_far.sum():,} of {len(values):,}": far[0],
        "observed": seen,
    }
    legend(figure, handles)
    return figure
