"""Special functions, derivative algebra and linear algebra. Nothing here knows about models."""
