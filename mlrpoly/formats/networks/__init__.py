"""Readers of the files that hold Bayesian and Markov networks.

`reading` chooses a format by the file's suffix. Each format has a module whose function `read`
returns the plain `NetworkData` of `data`. The formats that describe a network node by node check
it through `builder`, and those that are not XML take their text apart with `scanner`.
"""
