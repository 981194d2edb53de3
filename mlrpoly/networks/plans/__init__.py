"""How a network is summed: along a junction tree on dense arrays, or by a circuit."""
