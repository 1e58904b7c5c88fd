"""Immutable, interned tensor expressions, and the machinery through which atoms state facts about them."""
