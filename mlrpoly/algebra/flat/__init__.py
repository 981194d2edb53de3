"""The expanded and the factored form, which both store a dict from terms to coefficients."""
