"""Tables in and out: labels on one side, codes on the other."""
