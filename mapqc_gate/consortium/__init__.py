"""The checks that a policy adds to the verdict's own: its minimums under `require`, and its file of rules."""
