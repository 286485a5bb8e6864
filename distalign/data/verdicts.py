"""What can be said of a result, from worst to best."""

FAILED, DOUBTFUL, GOOD = VERDICTS = ("failed", "doubtful", "good")

Finding = tuple[str, str]  # a verdict and its reason
