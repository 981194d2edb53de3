"""The compiled side of the expanded form."""
