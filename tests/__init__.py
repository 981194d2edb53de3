"""A regular package, so that a package named `tests` among the installed ones cannot hide it."""
