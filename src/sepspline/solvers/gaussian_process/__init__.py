"""A Gaussian process with a product kernel, whose mean is a sum of separable splines."""
