"""One adapter for each boosting library. No other file knows how a library stores, weighs or retrains its trees."""
