"""A synthetic archive of ads, with survey results simulated from known effects."""
