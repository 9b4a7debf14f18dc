"""What each family of models supplies for reliability: the moments of sums, and those of the sample."""
