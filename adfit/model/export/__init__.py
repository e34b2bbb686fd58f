"""Converting a trained model to one that holds no data of an individual training ad."""
