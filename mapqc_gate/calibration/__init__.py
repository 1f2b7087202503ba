"""The audit of a reference atlas, and the policy that follows from it. Start at `auditing`."""
