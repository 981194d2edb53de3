"""Averages of hidden Chow-Liu trees, for tables whose columns have local dependencies.

In such a tree the nodes are hidden variables. Each node depends on its parent, and each column
depends on one node, which is said to emit it.
"""
