"""The public classes and their constructors. They coerce, delegate and document."""
