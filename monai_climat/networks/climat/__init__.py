"""CLIMAT, the parts around it, and the networks that its paper compares with."""
