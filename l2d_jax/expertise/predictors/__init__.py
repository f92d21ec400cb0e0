"""The expertise predictors, and their registry."""
