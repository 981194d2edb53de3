"""The compiled side of the factored form."""
