"""The operations of the language. Each class holds all that is known of one atom."""
