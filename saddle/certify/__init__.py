"""From constants to a method and its steps."""
