"""The arrays and tables that pass between the steps, in memory."""
