"""An argument of the wrong kind gets one of the library's errors, and never a bare one."""

import inspect

import pytest

import mlrpoly as mp

x, y = mp.booleans("x y")
d = (1 + x * y).normalize()
ev = d.compile("numpy")
JUNK = [3, -1.5, None, "?", b"?", object(), [object()], {3: object()}, [[]], d, len]

# A sound call of each function. Each argument is replaced by junk in turn, also those left out.
CALLS = [
    (mp.booleans, "x"),
    (mp.indicator, "x"),
    (mp.indicators, "x"),
    (mp.parameter, "t"),
    (mp.product, [x]),
    (mp.parse, "x"),
    (mp.from_sympy, 1),
    (mp.from_cnf, [[1]]),
    (mp.from_array, [1, 2], ["x"]),
    (mp.conditional, "x", [1, 0]),
    (mp.mixture, [d]),
    (mp.value, "x"),
    (mp.same, "x", "y"),
    (mp.any_of, [x]),
    (mp.all_of, [x]),
    (mp.at_least, 1, [x]),
    (mp.Variable, "v"),
    (mp.Polynomial.from_terms, [(1, {"x": 1})]),
    *((getattr(d, name), x) for name in ("multiply", "isclose", "eq", "diff", "expectation")),
    *((getattr(d, name), {"x": 1}) for name in ("substitute", "prob", "log_prob", "condition")),
    *((getattr(d, name),) for name in ("posteriors", "mode", "sample", "entropy", "compile")),
    *((getattr(d, name),) for name in ("minimize", "normalize", "check_positivity", "canonical")),
    *((getattr(d, name),) for name in ("fourier", "expand", "nonnegative_expansion")),
    *((getattr(d, name), "x") for name in ("marginalize", "marginal", "over", "crosstab")),
    *((getattr(ev, name), [{"x": 1}]) for name in ("log_prob", "posteriors", "impute", "encode")),
    (d.evaluate, {"x": 1, "y": 0}),
    (d.extension, {"x": 1, "y": 0}),
    (d.rename, {"x": "z"}),
    (d.as_form, "nested"),
    (d.map_coefficients, float),
    (d.calibrate, {"x": 0.5}),
    (d.independent, "x", "y"),
    (d.mutual_information, "x", "y"),
    (d.kl_divergence, d),
    (ev.predict_proba, [{}], "x"),
    (ev.explain, {}),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__qualname__)
def test_junk_gives_a_result_or_a_clear_error(call):
    function, *arguments = call
    function(*arguments)
    signature, bare = inspect.signature(function), []
    for name, parameter in signature.parameters.items():
        for junk in JUNK:
            bound = signature.bind(*arguments)
            bound.apply_defaults()
            bound.arguments[name] = (junk,) if parameter.kind is parameter.VAR_POSITIONAL else junk
            try:
                if not (name == "function" and junk is len):  # the user's own function fails
                    function(*bound.args, **bound.kwargs)
            except mp.MLRError:
                pass
            except Exception as error:
                bare.append((name, junk, error))
    assert bare == []
