"""The scorers of the factored form, which is a sum of products of one-variable factors."""
