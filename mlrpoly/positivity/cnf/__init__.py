"""Objectives as formulas in conjunctive normal form, and the SAT solvers that decide them."""
