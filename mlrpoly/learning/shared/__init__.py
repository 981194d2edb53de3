"""What the learners share: the training rows, the loop of EM, and tuning on held-out rows.

A literal is one state of one column. Literals are numbered column by column, and the parameters of
a model are mostly arrays with a row for each literal.
"""
