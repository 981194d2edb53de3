"""The nested form: products of small factors, with hidden variables summed out.

A term is a coefficient times a `Network` of factors, which are tables, conditionals and gates.
`gates/` builds the networks of events, and `plans/` sums a network's variables out.
"""
