"""An additive fit in which every effect's variance follows its evidence."""
