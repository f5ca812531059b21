"""Other libraries, each set up to run one layer with nothing around it, or a whole network."""
