"""Fill in the hidden lower half of scikit-learn's digits. Writes digits.png.

Needs the extras sklearn and plot. The images are by E. Alpaydin and C. Kaynak (UCI repository).
"""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_digits

import mlrpoly as mp

images = load_digits().data // 6  # 64 pixels, in three shades
train, test = images[:1500], images[1500:]
shades = {f"x{pixel + 1}": [0, 1, 2] for pixel in range(64)}
d = mp.learn(train, terms=mp.Factored(max_terms=256), states=shades)

hidden = np.where(np.arange(64) < 32, test, np.nan)
filled = d.compile().impute(hidden).to_numpy()
commonest = [np.bincount(pixel).argmax() for pixel in train.astype(int).T]
print(f"Hidden pixels right: {(filled == test)[:, 32:].mean():.0%}")
print(f"With each pixel's commonest shade: {(commonest == test)[:, 32:].mean():.0%}")

figure, axes = plt.subplots(3, 1, figsize=(8, 2.4), layout="constrained")
colors = plt.get_cmap("gray_r").with_extremes(bad="lightblue")
for ax, name, rows in zip(axes, ("shown", "filled", "truth"), (hidden, filled, test), strict=True):
    ax.imshow(np.hstack(rows[:12].reshape(-1, 8, 8)), cmap=colors)
    ax.set(xticks=[], yticks=[], ylabel=name)
figure.savefig("digits.png")
