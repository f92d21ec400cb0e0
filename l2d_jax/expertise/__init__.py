"""Predictors of where an expert is right, and the artificial answers made from them."""
