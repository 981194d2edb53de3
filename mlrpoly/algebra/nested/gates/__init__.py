"""Events as networks of gates: connectives with truth bits, and comparisons with counters."""
