"""Time and peak memory of every interface, each in a process of its own."""
