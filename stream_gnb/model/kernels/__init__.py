"""All of the estimator's arithmetic, compiled by numba. docs/model.md has the formulas.

Rules of this package:

- Nothing allocates, so reference counting is off and a call costs little.
- A loop over features has selects but no branches, so that it vectorises. NaN is a missing value,
  and pads a row to a whole number of vectors.
"""
