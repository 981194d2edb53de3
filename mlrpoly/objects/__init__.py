"""The public classes and functions. They coerce their arguments, and call the layers below."""
