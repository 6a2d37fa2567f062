"""Judging debiasers on held-out data: on parallel images, on associations, and in chat."""
