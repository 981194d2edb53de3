"""The default learner: latent class models, fitted by EM."""
