"""Bayesian networks: nested terms that keep their graph, and the derivatives by their entries."""
