"""The calibrated model. Each signal scores the classes, and a thin layer learns how far to trust each.

A signal is 0 for the class that it likes best and negative for the others, and is softened, so that no one
signal can decide alone until it has earned that. Trust per feature is attribute-weighted Naive Bayes
(Zaidi, Cerquides, Carman and Webb, 2013).
"""
