"""Products of tables and gates, and how to sum their variables. It knows no polynomial."""
