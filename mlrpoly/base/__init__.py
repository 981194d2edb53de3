"""Small tools that know nothing of polynomials: arrays, checks, files, limits and threads."""
