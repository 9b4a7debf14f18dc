"""The bootstrap: which rows each draw has, the refits, and the intervals and tests made of them."""
