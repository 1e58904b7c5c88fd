"""From the IR to h, g and l, their sets, and bounds on their constants. Nothing here imports torch."""
