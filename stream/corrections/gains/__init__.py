"""Each flow sensor's gain: levelled across seams, and calibrated from weighed loads."""
