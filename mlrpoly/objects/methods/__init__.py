"""The methods of `Polynomial` and `Distribution`, in one base class for each job.

The public classes inherit from these. A method checks and coerces its arguments, calls a lower
layer, and wraps the result. The bases of `Polynomial` name it only in their annotations, and make
one with `core.polynomial_of`.
"""
