"""Learning distributions from tables.

`learn` and `bootstrap` are the entry points, and `settings` holds the options that users give.
`shared/` has what every learner needs. Each family of models has a folder: `mixtures/` for factored
terms, `trees/` for hidden trees and `monomials/` for expanded terms. `auto` mixes the first two
families, and `refits/` fits a model of any family again on other rows.
"""
