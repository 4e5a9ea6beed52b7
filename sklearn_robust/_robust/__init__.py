"""The robust algorithms: cells first, in `columns`, and rows second, in `loop`.

`mean`, `covariance` and `linear` are the loop's three problems. `outliers` scores
single rows, and `cells` single cells. `wrapper` hands weights to any estimator.
"""
