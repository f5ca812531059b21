"""Tests of the library as its users build it. `tools/dev adoption` runs them."""
