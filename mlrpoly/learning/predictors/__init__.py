"""Joint distributions that are fitted to predict one column, for `learn(table, target=...)`."""
