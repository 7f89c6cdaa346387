"""Random draws, and rows mixed from several rows' cells.

Missing values, Shapley values and partial dependence all average over independent features. With
correlated ones, that visits combinations where no real row restrains a product. Mixed rows do.
"""

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.layout import Array


@helper
def advance_generator(state: int) -> int:
    """The next state of a 64-bit linear congruential generator. Its high bits are the best."""
    return state * 6364136223846793005 + 1442695040888963407


@helper
def draw(state: Array, count: int) -> int:
    """A random integer below `count`, from the generator in `state[0]`."""
    state[0] = advance_generator(state[0])
    return (((state[0] >> 33) & 0x7FFFFFFF) * count) >> 31


@helper
def pick_donors(state: Array, rows: Array, donors: Array, at: int) -> int:
    """A random one of `rows`. It gives the cells of `donors[at]`, but for a random share."""
    own, share = rows[draw(state, len(rows))], draw(state, 1024)
    for d in range(donors.shape[1]):
        other = rows[draw(state, len(rows))]
        donors[at, d] = other if draw(state, 1024) < share else own
    return own


@kernel
def mix_rows(state: Array, rows: Array, owners: Array, donors: Array) -> None:
    for at in range(len(donors)):
        owners[at] = pick_donors(state, rows, donors, at)
