"""A user's own team: check, fit, route, evaluate, onboard and impute, and the saved model."""
