"""How public objects are pickled, and how the pickles of earlier releases are opened.

`current` writes and reads today's pickles, which name only `mlrpoly.unpickle`. `released` opens
those that name inner modules and classes. No other module knows about either.
"""
