"""Variables, their labels, and the numbering by which the rest of the package knows them."""
