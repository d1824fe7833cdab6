"""From a batch to its predictions: the label join, the model and the scorecard. No I/O, no clock."""
