"""A whole analysis of a survey. The respondents are simulated, so the truth is known.

Country people were sampled twice as often, the old answered less, and the young often skipped the
question on driving. So the answers alone mislead.
"""

import numpy as np
import pandas as pd

import mlrpoly as mp

rng = np.random.default_rng(0)


def people(count: int) -> pd.DataFrame:
    age = rng.choice(["young", "middle", "old"], count, p=[0.35, 0.35, 0.3])
    country = rng.random(count) < np.where(age == "young", 0.15, 0.4)
    drives = rng.random(count) < np.where(age == "young", 0.2, 0.6) + 0.3 * country
    green = rng.random(count) < np.where(drives, 0.2, 0.7)  # an attitude that nobody is asked for
    schooling = rng.integers(9, 19, count)
    income = np.exp(8.8 + 0.1 * schooling + 0.3 * (age == "middle") + rng.normal(0, 0.4, count))
    opinions = {q: rng.random(count) < np.where(green, 0.85, 0.2) for q in ("tax", "rail", "wind")}
    facts = {"age": age, "country": country, "drives": drives, "schooling": schooling}
    return pd.DataFrame({**facts, "income": income.round(-2), **opinions})


population = people(100_000)
chances = (1 + population.country) * np.where(population.age == "old", 0.7, 1)
answers = population.sample(2000, weights=chances, replace=True, random_state=0, ignore_index=True)
weights = np.where(answers.country, 30, 60)  # by design; they know nothing of who refused
answers["drives"] = answers.drives.mask(
    rng.random(2000) < np.where(answers.age == "young", 0.6, 0.1)
)
answers["income"] = answers.income.mask(rng.random(2000) < 0.3)

# The model, under the survey's weights, and then under the census's shares of ages.
design = {"weights": weights, "weight_kind": "sampling"}
d = mp.learn(answers, states={"age": ["young", "middle", "old"]}, bins={"income": 8}, **design)
d = d.calibrate({"age": {"young": 0.35, "middle": 0.35, "old": 0.3}})
print(f"{len(answers):,} respondents count as {d.report.n_rows:,.0f}.\n")


def drivers(model: mp.Distribution) -> float:
    return model.prob({"drives": True})


# Each refit inherits the margins and the kind of the weights. Take 200 or more for publication.
fits = mp.bootstrap(answers, d, 40, weights=weights)
print(f"Drivers in truth:         {population.drives.mean():.1%}")
print(f"Among those who answered: {answers.drives.dropna().mean():.1%}")
print(
    "By the model:             {:.1%} ({:.1%} to {:.1%})\n".format(
        drivers(d), *fits.interval(drivers)
    )
)

print("Drivers by age, with the ends of 95% intervals")
low, high = fits.interval(lambda model: model.crosstab("drives", by="age")[True])
print(
    pd.DataFrame({"share": d.crosstab("drives", by="age")[True], "low": low, "high": high}).round(2)
)
print(f"\nMean income of the middle-aged: {d.expectation('income', given={'age': 'middle'}):,.0f}")

# Latent classes of the opinions, as many as the BIC bears.
opinions = answers[["tax", "rail", "wind"]]
classes = mp.learn(opinions, terms=mp.Classes(starts=5), **design)
print(f"\n{classes.report}\n\n{classes.profiles().xs(True, level='state').round(2)}")
members = classes.compile().memberships(opinions).idxmax(axis=1).rename("class")
print(pd.crosstab(answers.drives, members, normalize="index").round(2))

# A regression on completed tables, pooled by Rubin's rules.
lines = [
    np.polyfit(t.schooling, np.log(t.income), 1, cov=True) for t in fits[:10].impute(answers, rng=0)
]
slopes, variances = [line[0] for line, _ in lines], [cov[0, 0] for _, cov in lines]
error = np.sqrt(np.mean(variances) + (1 + 1 / len(slopes)) * np.var(slopes, ddof=1))
print(f"\nLog income per year of schooling: {np.mean(slopes):.3f} ± {error:.3f} (in truth 0.1)")

print("\nSynthetic respondents")
print(d.sample(3, rng=0, within_bins="draw"))
