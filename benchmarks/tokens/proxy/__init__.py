"""One recording proxy between every implementation and the model."""
