"""All of the estimator's arithmetic, compiled by numba. docs/model.md has the formulas.

    (top level)   what every mode shares: loading a row, Welford's update, Gaussians, trust, explanations
    plain/        Naive Bayes. Python calls `step.py`, here and in calibrated/.
    calibrated/   a file per signal, and how they are weighed
    adaptive/     the short memories, and how they are weighed against the long one

Rules of this package:

- Nothing allocates, so reference counting is off and a call costs little.
- Nothing checks an index. `Rows`, `screening` and `file_format` guarantee them.
- A loop over features runs in `lanes`. NaN is a missing value, and pads a row to whole lanes.
- A large step takes the job's address, and loads the arrays that it needs. Passing them all from
  function to function would double the time to compile.
"""
