"""A trained model: the network, the Gaussian process, their uncertainty, the reference ads, and the checkpoint."""
