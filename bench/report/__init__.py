"""Runs every measurement, keeps the results as CSV, and renders docs/performance.md from them."""
