"""The families that are timed. To add one, write a module that defines a `Family` and list it here."""

from benchmarks.families import dro, lqg

FAMILIES = (dro.FAMILY, lqg.FAMILY)
ROWS = {row.key: (family, row) for family in FAMILIES for row in family.rows}
