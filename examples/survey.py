"""A survey with missing answers. The respondents are simulated, so the truth is known.

Young people skip the question on driving far more often, so the answers alone mislead.
"""

import numpy as np

import mlrpoly as mp

age = mp.Variable("age", ["young", "middle", "old"])
home = mp.Variable("home", ["city", "country"])
drives = mp.Variable("drives", ["no", "yes"])
habits = {
    "young": {"city": [0.9, 0.1], "country": [0.5, 0.5]},
    "middle": {"city": [0.4, 0.6], "country": [0.05, 0.95]},
    "old": {"city": [0.5, 0.5], "country": [0.2, 0.8]},
}
truth = (
    mp.conditional(age, [0.4, 0.35, 0.25])
    * mp.conditional(home, [[0.8, 0.2], [0.5, 0.5], [0.4, 0.6]], given=age)
    * mp.conditional(drives, habits, given=[age, home])
).normalize()

rng = np.random.default_rng(0)
answers = truth.sample(3000, rng=rng)
answers["drives"] = answers.drives.mask(
    rng.random(3000) < np.where(answers.age == "young", 0.7, 0.1)
)
answers["home"] = answers.home.mask(rng.random(3000) < 0.15)

d = mp.learn(answers, states={"age": age.states})
print(f"Drivers in truth:         {truth.prob({'drives': 'yes'}):.1%}")
print(f"Among those who answered: {(answers.drives.dropna() == 'yes').mean():.1%}")
print(f"By the model:             {d.prob({'drives': 'yes'}):.1%}\n")
print(d.crosstab("drives", by=["age", "home"]).round(2))
older = {"age": mp.Range(at_least="middle")}
print(f"\nP(country | middle-aged or older) = {d.prob({'home': 'country'}, given=older):.2f}")

evaluator = d.compile()
completed = evaluator.impute(answers, method="sample", rng=0)
print(f"Drivers once the gaps are drawn:  {(completed.drives == 'yes').mean():.1%}")
oddest = evaluator.cell_log_prob(answers).drives.idxmin()
print("The most surprising answer:      ", answers.loc[oddest].to_dict())
