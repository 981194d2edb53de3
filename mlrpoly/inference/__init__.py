"""Answers queries on a distribution's terms.

`evidence` turns labels into codes. `queries` picks one of the two `routes`: passes over the terms
in their own arithmetic, or the `engine`, which works in floats. The engine hands blocks of rows to
a `scorer`, and each form has its scorers in a folder of its own.
"""
