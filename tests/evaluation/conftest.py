from tests.team.conftest import few_fees, model, routes, warnings

__all__ = ["few_fees", "model", "routes", "warnings"]
