"""Does the model fit? Each check is a function of an Estimate."""
