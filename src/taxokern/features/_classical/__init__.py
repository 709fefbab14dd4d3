"""Classical features: bags of visual words, and gradient and colour histograms."""
