"""From rows to rules: what harms the model, where it is weak, and what changed between two versions."""
