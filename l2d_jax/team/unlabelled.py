"""Whether anything can be learnt from a log whose reviewed cases have no true label."""

from l2d_jax.errors import require
from l2d_jax.io.log import Log

_FEWEST_OVERLAPS = 10  # cases with several answers
_REMEDY = "Add true labels for some of the reviewed cases, or have some cases answered by several reviewers."


def obstacle_to_learning(log: Log) -> str | None:
    """Why nobody's skill can be told from this log, if so."""
    if (log.labels[log.reviews.case] >= 0).any():
        return None
    votes = log.reviews.votes(len(log.labels), len(log.classes))
    votes = votes[votes.sum(axis=1) > 1]
    if len(votes) < _FEWEST_OVERLAPS:
        return (
            f"No reviewed case has a true label, and {len(votes) or 'none'} of them "
            f"{'has' if len(votes) < 2 else 'have'} several answers, where {_FEWEST_OVERLAPS} are needed. A "
            f"reviewer's errors cannot then be told from the classifier's. {_REMEDY}"
        )
    count = votes.sum(axis=1)
    agreement = (votes * (votes - 1)).sum(axis=1) / (count * (count - 1))
    shares = (votes / count[:, None]).mean(axis=0)
    by_chance = (shares**2).sum()
    # Each case's excess, less what its own answers' commonness accounts for, gives the standard error.
    excess = agreement - 2 * (votes / count[:, None]) @ shares
    if agreement.mean() - by_chance <= 2 * excess.std() / len(votes) ** 0.5 + 1e-9:
        return (
            f"No reviewed case has a true label, and two answers to a case agree {agreement.mean():.0%} of "
            f"the time, which is not clearly above the {by_chance:.0%} of chance. Add true labels for some "
            "of the reviewed cases."
        )
    return None


def require_learnable(log: Log) -> None:
    require(len(log.reviews), "No review is of a case outside the test split, so there is nothing to fit.")
    obstacle = obstacle_to_learning(log)
    require(obstacle is None, f"There is nothing to learn from. {obstacle}")
