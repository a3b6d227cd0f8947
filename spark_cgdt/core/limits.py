"""The stated limits. docs/tables.md repeats them for users."""

MAX_FEATURES = 20_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 65_000
# The text of one column's categories, where none is pooled.
MAX_CATEGORY_BYTES = 32_000_000
MAX_TREES = 10_000
# Of a tree, or of all the trees of a forest.
MAX_NODES = 40_000_000
# A node holds a count per class, or in a forest of many classes one per class that it has.
MAX_TREE_COUNTS = 200_000_000
# Bins of all features times classes, at eight bytes each: one node's histogram.
MAX_HISTOGRAM_CELLS = 64_000_000
MAX_MODEL_BYTES = 1_000_000_000
# Encoded rows that the driver may hold, and that one task is handed by default.
MAX_DRIVER_BYTES, MAX_HANDOFF_BYTES = 64_000_000, 128_000_000
# An encoded table that each task of a forest gets whole.
MAX_WHOLE_TABLE_BYTES = 256_000_000
