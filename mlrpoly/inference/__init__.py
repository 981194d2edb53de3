"""Queries on distributions. Nothing here knows a form, beyond the circuits that it gives.

`queries` picks one of the `routes` for each single query. The `engine` answers for blocks of rows.
"""
