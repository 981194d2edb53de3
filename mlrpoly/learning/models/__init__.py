"""Hidden trees and mixtures as arrays, with the passes that they make over rows."""
