"""What sets distant cells apart in expression, from passes over its tiles."""
