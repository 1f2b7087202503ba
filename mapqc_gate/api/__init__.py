"""Read, validate, score, judge: the steps put together."""
