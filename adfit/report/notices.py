"""Notices that both the terminal and the pages show."""

SYNTHETIC_NOTICE = "These scores are synthetic: they come from made-up survey results, and say nothing of real viewers."
IMPORTANCE_CAVEAT = (
    "Signs and ranks mean more than sizes: a black frame is not an absent one, and the parts do not add up."
)
