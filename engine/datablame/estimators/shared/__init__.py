"""What several estimators share: retraining, its bank on disk, and scoring through kernels and stored gradients."""
