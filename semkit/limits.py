"""The largest model that semkit attempts. A larger one is refused before it exhausts the machine."""

MOST_CHARACTERS = 1_000_000  # Of model text
LONGEST_WORD = 1_000  # A name, label or number
DEEPEST_NESTING = 50  # Of brackets, signs and powers; also a term's modifiers, and a product's parts
MOST_STATED = 200_000  # Parameters in the text, each value of a c() counted
MOST_FORMULAS = 10_000  # Definitions and constraints
MOST_THRESHOLDS = 1_000  # Of one variable in the text
MOST_VARIABLES = 3_000  # Observed and latent
MOST_PARAMETERS = 10_000  # Free, in one block. Each block has matrices of their square.
MOST_ROWS = 500_000  # Of the parameter table: free and fixed, in all blocks

# Categories, classes and integration
MANY_CATEGORIES = 12  # The most, unless the values are whole numbers
MOST_CATEGORIES = 30
MOST_CLASSES = 50
MOST_DEPTH = 8  # Variables that are integrated at once
MOST_NODES = 700_000  # For one row
MOST_STRATA = 256  # Patterns of gaps among the predictors of linked variables
