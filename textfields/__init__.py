"""Raw text to tensors, with the preprocessing saved beside the model."""
