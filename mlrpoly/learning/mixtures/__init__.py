"""The default learner: averages of latent class models, fitted by EM.

A latent class model is a mixture of product distributions. Each class becomes one factored term, so
"class" and "term" mean the same thing here.
"""
