# After "Meta-learner-based frameworks for interpretable email spam detection".
# For comparison only: the forest is too slow to serve inline.
text: {stop_words: true, lemmas: en}
calibration: 10%
members:
  - model: xgboost
    parameters: {n_estimators: 200, colsample_bytree: 0.3}
  - model: forest
  - model: svm
  - model: nb
    parameters: {alpha: 0.1}
  - model: lr
    input: counts
stack: {model: lr, holdout: 25%}
