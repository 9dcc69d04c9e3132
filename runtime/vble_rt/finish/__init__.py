"""The finishing head, which corrects VBLE's mean and predicts its error."""
