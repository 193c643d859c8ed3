"""Tree models: their leaves, and the files of XGBoost and LightGBM."""
