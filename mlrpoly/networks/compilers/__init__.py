"""Knowledge compilation: turning a product of tables and gates into a circuit."""
