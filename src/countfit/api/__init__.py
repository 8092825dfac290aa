"""What users call. `Fit` only delegates."""
