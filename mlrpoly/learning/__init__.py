"""Learning distributions from tables.

`learn` and `bootstrap` are the entry points, and `settings` holds the options that users give.
`shared/` has what every learner needs: the rows, the rule against memorising, and the loop of EM.
Models with hidden variables are arrays in `models/`. `families/` says how each kind is fitted, and
`pipeline/` tunes and mixes the families. `two_way/` is its last step. `graphs/`, `monomials/` and
`predictors/` hold the other learners, and `refits/` starts any of them from a given model.
"""
