"""Fitting a model again on other rows, and the multiple imputation that builds on that."""
