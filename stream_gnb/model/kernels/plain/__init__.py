"""Plain Naive Bayes: every feature is trusted fully."""
