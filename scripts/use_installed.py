"""Use a copy of mlrpoly that was installed with no extra, from outside the checkout."""

import math
from pathlib import Path

import mlrpoly as mp

package = Path(mp.__file__).parent
assert "site-packages" in package.parts, package
assert (package / "py.typed").exists()

assert mp.parse("1 - x*y").check_positivity(method="sat")
d = mp.learn([{"sky": "grey", "rain": True}] * 30 + [{"sky": "blue", "rain": False}] * 70)
evaluator = d.compile()
assert evaluator.backend == "numpy"
assert math.exp(evaluator.log_prob({"rain": True}, given={"sky": "grey"})) > 0.9
d.save("model.mlr")
assert mp.load("model.mlr").identical(d)
d.sample(20, rng=0).to_csv("rows.csv", index=False)
assert len(evaluator.impute(mp.read_csv("rows.csv"))) == 20
Path("lawn.bif").write_text(
    "variable rain { type discrete [2] { yes, no }; }\n"
    "variable wet { type discrete [2] { yes, no }; }\n"
    "probability (rain) { table 0.2, 0.8; }\n"
    "probability (wet | rain) { (yes) 0.9, 0.1; (no) 0.15, 0.85; }\n",
    encoding="utf-8",
)
assert math.isclose(mp.from_bayes_net("lawn.bif").prob({"rain": "yes"}, {"wet": "yes"}), 0.6)
print("The installed package works.")
