"""From a structure and its certificate to torch source."""
