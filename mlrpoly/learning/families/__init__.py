"""The families of models with hidden variables: their settings, and their steps of EM."""
