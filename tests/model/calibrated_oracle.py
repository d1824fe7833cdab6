"""The calibrated model again, from docs/model.md, sharing no code with the package.

It keeps every row, and works its statistics out afresh each time. It starts a feature again only
among rows of weight 1, and leaves out what that does to covariances and to the count of positive values.
"""

import numpy as np
from scipy import special, stats


def moments(values, weights):
    """Each column's weight, mean and M2, without its NaNs."""
    weights = weights[:, None] * ~np.isnan(values)
    count = weights.sum(axis=0)
    first = np.array([next((x for x in column if x == x), 0.0) for column in values.T])
    mean = first + np.nansum(weights * (values - first), axis=0) / np.where(count > 0, count, 1)
    return count, mean, np.nansum(weights * (values - mean) ** 2, axis=0)


class Scale:
    def __init__(self, features, classes):
        self.values, self.labels, self.weights = np.empty((0, features)), np.empty(0, int), np.empty(0)
        self.comoments = np.zeros((classes, features, features))

    def of(self, c):
        return moments(self.values[self.labels == c], self.weights[self.labels == c])

    def clipped(self, x):
        count, mean, m2 = moments(self.values, self.weights)
        reach = np.where((count >= 10) & (m2 > 0), 20 * np.sqrt(m2 / np.maximum(count, 1e-9)), np.inf)
        return np.clip(x, mean - reach, mean + reach)

    def variances(self, classes):
        count, mean, m2 = moments(self.values, self.weights)
        overall = m2 / np.maximum(count, 1e-300)
        counts, means, m2s = np.array([self.of(c) for c in classes]).transpose(1, 0, 2)
        freedom = np.maximum(counts - 1, 0)
        within = (m2s.sum(axis=0) + overall) / (freedom.sum(axis=0) + 1)
        variances = np.where(counts > 0, (m2s + within) / (freedom + 1), overall)
        return overall, within, freedom, np.where(counts > 0, means, mean), variances

    def densities(self, x, classes):
        overall, _, _, means, variances = self.variances(classes)
        return np.where(
            overall > 0, stats.norm.logpdf(x, means, np.sqrt(np.where(overall > 0, variances, 1))), 0
        )

    def settle(self, classes):
        overall, within, freedom, _, _ = self.variances(classes)
        self.used = used = np.flatnonzero(overall > 0)
        self.deviations, size = np.sqrt(overall[used]), len(used)
        self.centres = moments(self.values, self.weights)[1][used]
        comoments, freedom = self.comoments[np.ix_(classes, used, used)], freedom[:, used]
        root = np.sqrt(freedom.sum(axis=0) + 0.2 * size)
        pooled = (comoments.sum(axis=0) + 0.2 * size * np.diag(within[used])) / np.outer(root, root)
        self.covariances = {}
        for c, own, root in zip(classes, comoments, np.sqrt(freedom + 0.5 * size), strict=True):
            covariance = (own + 0.5 * size * pooled) / np.outer(root, root)
            self.covariances[c] = covariance + 1e-6 * np.diag(np.diag(covariance))

    def joint(self, x, classes):
        means, x, scores = self.variances(classes)[3][:, self.used], x[self.used], []
        x = np.where(abs(x - self.centres) < 40 * self.deviations, x, np.nan)
        for c, mean in zip(classes, means, strict=True):
            inverse = np.linalg.inv(self.covariances[c])
            d = np.nan_to_num(x - mean)
            parts = -np.log(np.diag(inverse))
            parts += (np.linalg.slogdet(self.covariances[c])[1] - parts.sum()) / max(len(d), 1)
            scores.append(-0.5 * (d @ inverse @ d + parts[~np.isnan(x)].sum()))
        return np.array(scores)

    def learn(self, x, c, w):
        count, mean, _ = self.of(c)
        d = np.nan_to_num(x - mean) * np.sqrt(w * count / (count + w))
        self.comoments[c] += np.outer(d, d)
        self.values = np.vstack([self.values, x])
        self.labels, self.weights = np.append(self.labels, c), np.append(self.weights, w)
        count, mean, _ = moments(self.values, self.weights)
        for f in np.flatnonzero(~np.isnan(x) & (count >= 10) & (count - w < 10) & (w == 1)):
            values = self.values[~np.isnan(self.values[:, f]), f]
            *others, furthest = values[np.argsort(abs(values - mean[f]))]
            if abs(furthest - np.mean(others)) > 20 * np.std(others):
                self.values[:, f] = np.nan


class CalibratedOracle:
    """Classes are numbers from 0. `words` are a row's categories."""

    def __init__(self, features, categories, classes, priors=None):
        self.scales = Scale(features, classes), Scale(features, classes)
        self.rows, self.totals, self.priors, self.settle_at = [], np.zeros(classes), priors, 0
        self.has_covariances = features <= 100
        self.level = np.zeros((classes + 1, 2 * features + categories + 4))
        self.level[-1] = [0.15] * 2 * features + [0.5] * categories + [0.6, 0.3, 0.7, 0]
        self.energy = np.ones_like(self.level)

    def on_scales(self, x):
        return self.scales[0].clipped(x), self.scales[1].clipped(np.log(np.where(x > 0, x, np.nan)))

    def signals(self, x, words, classes):
        totals = self.totals[classes]
        rarity = (totals.mean() + 0.5) / (totals + 0.5)

        def counted(alike, size):
            counts = [
                sum((w * alike(*row) for *row, y, w in self.rows if y == c), np.zeros(size)) for c in classes
            ]
            return np.log(np.array(counts) * rarity[:, None] + 1)

        linear, logs = (
            scale.densities(v, classes) for scale, v in zip(self.scales, self.on_scales(x), strict=True)
        )
        same_sign = counted(lambda other, _: np.where(x > 0, other > 0, other <= 0), len(x))
        by_scale = [np.where(np.isnan(x), 0, d) for d in (linear, np.nan_to_num(logs) + same_sign)]
        same_word = counted(
            lambda _, other: np.array([b is not None and a == b for a, b in zip(words, other, strict=True)]),
            len(words),
        )
        gaps = np.hstack([*by_scale, same_word])
        gaps = gaps.max(axis=0) - gaps
        if self.has_covariances:
            joint = [scale.joint(v, classes) for scale, v in zip(self.scales, self.on_scales(x), strict=True)]
        else:
            joint = [d.sum(axis=1) for d in by_scale]
        joint = [-4 * np.log1p((d.max() - d) / 4) for d in joint]
        return np.c_[
            -gaps / (1 + gaps / 8), *joint, np.log(totals / totals.max()), np.full(len(classes), 5.0)
        ]

    def scores(self, x, words):
        """Also the known classes, and their signals if any feature has something to say."""
        classes = np.flatnonzero(self.totals)
        signals = self.signals(x, words, classes)
        if not signals[:, :-4].any():
            return signals[:, -2], classes, None
        return ((self.level[classes] + self.level[-1]) * signals).sum(axis=1), classes, signals

    def probabilities(self, x, words):
        scores, classes, _ = self.scores(x, words)
        if self.priors:
            scores = scores + np.log([self.priors[c] / self.totals[c] for c in classes])
        return dict(zip(classes.tolist(), special.softmax(scores), strict=True))

    def learn(self, x, words, y, w):
        is_new = not self.totals[y]
        if not is_new:
            self.step(x, words, y, w)
        for scale, values in zip(self.scales, self.on_scales(x), strict=True):
            scale.learn(values, y, w)
        self.rows.append((x, words, y, w))
        self.totals[y] += w
        if self.has_covariances and (is_new or len(self.rows) >= self.settle_at):
            self.settle_at = len(self.rows) + min(len(self.rows) // 10, 1000)
            for scale in self.scales:
                scale.settle(np.flatnonzero(self.totals))

    def step(self, x, words, y, w):
        scores, classes, signals = self.scores(x, words)
        run = 1 + next((i for i, row in enumerate(reversed(self.rows)) if row[2] != y), len(self.rows))
        residuals = special.softmax(scores) - (classes == y)
        residuals = np.where(abs(residuals) >= 1e-5, w * residuals, 0)
        if signals is None or run * np.log(self.totals.sum() / self.totals[y]) >= 12:
            return
        gradients = residuals[:, None] * signals
        values = np.sum(~np.isnan(x)) + sum(word is not None for word in words)
        pace = np.r_[np.full(signals.shape[1] - 4, min(1, np.sqrt(64 / values))), np.ones(4)]
        for rows, gradient, rate in ((classes, gradients, 0.05), (-1, gradients.sum(axis=0), 0.1)):
            self.energy[rows] += gradient**2
            self.level[rows] -= pace * rate * gradient / np.sqrt(self.energy[rows])
