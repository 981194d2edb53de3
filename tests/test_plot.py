import io
import math

import numpy as np
import pytest
from matplotlib import pyplot

import mlrpoly as mp
from mlrpoly import plot
from tests.support import known_model, learn_quickly

x, y, z = mp.booleans("x y z")
D = (1 + 4 * x * y).over(z).normalize()


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_marginals_before_and_after(ax):
    assert plot.marginals(D, {"y": 1}, variables=[x, y], ax=ax) is ax
    assert labels(ax) == ["x = 0", "x = 1"]
    assert widths(ax) == pytest.approx([1 / 4, 3 / 4, 1 / 6, 5 / 6])


def test_terms(ax):
    assert plot.terms(D, {"x": 1}, ax=ax) is ax
    assert (labels(ax), widths(ax)) == (["x=1, y=1", "constant"], pytest.approx([2 / 3, 1 / 3]))


def test_dependencies(ax):
    assert plot.dependencies((x * y + ~x * ~y).over(z).normalize(), ax=ax) is ax
    np.testing.assert_allclose(ax.images[0].get_array()[0, 1:], [math.log(2), 0], atol=1e-12)


def test_learning_curve(ax):
    d = mp.learn(known_model().sample(200, rng=0), terms=mp.Factored(max_terms=8))
    assert plot.learning_curve(d, ax=ax) is ax
    assert list(map(tuple, ax.lines[0].get_xydata())) == list(d.report.curves["size"])
    with pytest.raises(mp.ArgumentError, match="no curve"):
        plot.learning_curve(D)


@pytest.mark.usefixtures("ax")
@pytest.mark.parametrize("draw", [plot.marginals, plot.terms, plot.dependencies, plot.profiles])
def test_labels_stay_text(draw):
    odd = mp.Variable(r"$\bad{$", ["$x^$", "_b"])
    drawn = draw((1 + mp.indicator(odd, "$x^$") * x).normalize())
    drawn.figure.savefig(io.BytesIO())  # as mathematics, these would not parse
    assert any(odd.name in label for label in labels(drawn))


def test_html_is_short_and_escaped():
    name = "<script>alert(1)</script>"
    d = learn_quickly({name: ["<b>", "&"] * 9} | {f"c{n}": [0, 1] * 9 for n in range(200)})
    html = d._repr_html_()
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert "201 variables" in html
    assert d.report._repr_html_() in html
    assert len(html) < 5000
    assert "_queries" not in vars(d)


def test_plots_of_a_nested_model():
    d = mp.parse("1 + 4*x*y + y*z").as_form("nested").normalize()
    assert [bar.get_width() for bar in plot.terms(d).patches] == pytest.approx([1])
    assert plot.marginals(d).patches[1].get_width() == pytest.approx(float(d.prob({"x": 1})))
    assert plot.dependencies(d).images[0].get_array()[0, 1] > 0


def test_many_terms_are_grouped_by_what_sets_them_apart(ax):
    d = mp.learn(known_model().sample(2000, rng=0), terms=mp.Factored(size=8, restarts=8))
    plot.terms(d, top=18, ax=ax)
    assert len(widths(ax)) < 18 < d.n_terms
    assert sum(widths(ax)) == pytest.approx(1)
    assert "terms]" in labels(ax)[0]
    assert "% | " in labels(ax)[0]


def test_profiles(ax):
    assert plot.profiles((1 + 8 * x * y).normalize(), variables=[x], ax=ax) is ax
    assert (labels(ax), widths(ax)) == (["x"], pytest.approx([0, 0.5, 1, 0.5]))


@pytest.mark.usefixtures("ax")
@pytest.mark.parametrize("draw", [plot.marginals, plot.profiles, plot.dependencies])
def test_variables_that_are_left_out_get_a_note(draw):
    d = mp.parse("1 + x").over([f"v{n}" for n in range(39)]).normalize()
    assert "30 of 40 variables" in draw(d).get_xlabel()


@pytest.mark.usefixtures("ax")
def test_the_legend_stays_inside_the_figure():
    long = mp.Variable("a name that is long enough to be cut", ["and a state that is as long", "b"])
    drawn = plot.marginals((1 + mp.indicator(long, "b") * x).normalize(), {"x": 1})
    drawn.figure.draw_without_rendering()
    assert all(
        drawn.figure.bbox.contains(*c) for c in drawn.get_legend().get_window_extent().corners()
    )


def test_arrows_are_short_and_as_wide_as_they_matter(ax):
    def follows(child, parent, chance):
        return mp.conditional(child, [[chance, 1 - chance], [1 - chance, chance]], [parent])

    roots = [mp.conditional(name, [0.5, 0.5]) for name in ("a", "side")]
    last = mp.conditional("d", [[[0.5, 0.5], [0.6, 0.4]]] * 2, ["c", "side"])
    links = [follows("b", "a", 0.99), follows("c", "b", 0.7), follows("leaf", "side", 0.9), last]
    plot.network(mp.BayesNet([*roots, *links]), ax=ax)
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert heights["side"] == heights["c"] < heights["leaf"] == heights["d"]
    ab, bc, leaf, cd, side = (p.get_linewidth() for p in ax.patches if hasattr(p, "get_arrowstyle"))
    assert ab > leaf > bc > side > cd
