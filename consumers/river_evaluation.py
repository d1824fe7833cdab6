"""A River evaluation script with RiverGNB swapped in, on a data set that ships with River.

python consumers/river_evaluation.py
"""

from river import datasets, evaluate, metrics, naive_bayes

from stream_gnb.adapters.river import RiverGNB

models = {
    "River GaussianNB": naive_bayes.GaussianNB(),
    "RiverGNB": RiverGNB(),
    "RiverGNB, adaptive": RiverGNB(adaptive=True),
}

for name, model in models.items():
    at_once = evaluate.progressive_val_score(datasets.ImageSegments(), model.clone(), metrics.Accuracy())
    late = evaluate.progressive_val_score(
        datasets.ImageSegments(), model.clone(), metrics.Accuracy(), delay=100
    )
    print(f"{name:<20} {at_once.get():.2%} with labels at once, {late.get():.2%} with late labels")
