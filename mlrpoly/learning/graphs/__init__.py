"""Fitting the tables of a Bayesian network whose graph is given."""
