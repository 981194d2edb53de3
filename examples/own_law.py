"""Testing a law of your own with Hypothesis. Needs the extra testing; pytest can run it too."""

from hypothesis import find, given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies

x, y = mp.booleans("x y")
COLOR = mp.Variable("color", ["red", "green", "blue"])


def blurred(d):
    """The function under test: one time in ten, y is replaced by a coin toss."""
    return (9 * d + d.marginalize(y).over(y) / 2).normalize()


@settings(deadline=None)
@given(strategies.distributions([x, y, COLOR]), st.data())
def test_blurring_y_leaves_the_other_variables_alone(d, data):
    known = data.draw(strategies.evidence(d.marginal(x, COLOR)))
    assert blurred(d).prob(known) == d.prob(known)


if __name__ == "__main__":
    test_blurring_y_leaves_the_other_variables_alone()
    print("The law holds. A false one, that blurring changes nothing, fails on:")
    print(repr(find(strategies.distributions([x, y]), lambda d: blurred(d) != d)))
