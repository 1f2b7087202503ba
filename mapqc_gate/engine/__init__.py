"""MapQC scores from arrays and integer codes."""
