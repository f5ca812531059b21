"""The Python half of the benchmark. `tools/dev performance` runs it."""
