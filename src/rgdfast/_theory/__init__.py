"""The formulas of the two papers: noisy RGD and iRSRG; the Rayleigh quotient and SSGD."""
