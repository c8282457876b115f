"""The iterative methods that the networks are compared with: LALM, and XD-GRASP with its gating."""
