"""The estimator again, in two passes over all rows, sharing no code with the package."""

import numpy as np
from scipy import special, stats


class Oracle:
    def __init__(self, X, y, w=None, smoothing=1.0, priors=None):
        self.X, self.y = np.asarray(X, float), np.asarray(y)
        self.w = np.ones(len(y)) if w is None else np.asarray(w, float)
        self.classes = sorted(set(self.y[self.w > 0].tolist()))
        self.smoothing = smoothing
        shares = np.array([priors[c] if priors else self.w[self.y == c].sum() for c in self.classes])
        self.priors = shares / shares.sum()

    def moments(self, feature, c=None):
        picked = ~np.isnan(self.X[:, feature]) & (self.w > 0) & (True if c is None else self.y == c)
        x, w = self.X[picked, feature].astype(np.longdouble), self.w[picked]
        if not len(x):
            return 0.0, np.nan, 0.0
        mean = x[0] + np.sum(w * (x - x[0])) / w.sum()
        return w.sum(), float(mean), float(np.sum(w * (x - mean) ** 2))

    def joint(self, query):
        query = np.atleast_2d(query)
        scores = np.tile(np.log(self.priors), (len(query), 1))
        for f in range(self.X.shape[1]):
            n, overall_mean, m2 = self.moments(f)
            if m2 == 0:
                continue
            overall, cells = m2 / n, [self.moments(f, c) for c in self.classes]
            within = (sum(m2 for *_, m2 in cells) + overall) / (sum(max(n - 1, 0) for n, *_ in cells) + 1)
            for c, (n, mean, m2) in enumerate(cells):
                k = self.smoothing or (0 if n > 1 and m2 > 0 else 1)
                variance = (m2 + k * within) / (max(n - 1, 0) + k) if n else overall
                density = stats.norm.logpdf(query[:, f], mean if n else overall_mean, np.sqrt(variance))
                scores[:, c] += np.where(np.isnan(query[:, f]), 0, density)
        return scores

    def probabilities(self, query):
        return special.softmax(self.joint(query), axis=1)


def stream(rows=120, features=5, classes=3, missing=0.0, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    centres = random.normal(size=(classes, features)) * 2 / np.sqrt(features)
    X = centres[y] + random.normal(size=(rows, features)) * random.uniform(0.8, 1.2, (classes, features))[y]
    X[random.random(X.shape) < missing] = np.nan
    return X, y


def dicts(X):
    return [{f: x for f, x in enumerate(row) if not np.isnan(x)} for row in np.asarray(X).tolist()]
