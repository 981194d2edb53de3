"""The parts of a saved model: its terms, its exact numbers and its recipe. `saved` joins them."""
