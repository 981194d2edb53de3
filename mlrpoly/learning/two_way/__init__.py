"""Making a learned model agree with the two-way tables of its training rows."""
