"""Models Arm cycles without Arm hardware, and renders docs/arm.md from them."""
