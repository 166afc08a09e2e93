"""Commands and progress: the only code that exits or reads the arguments."""

import gc

# Imports and large reports make many objects but few cycles, so collect less often.
gc.set_threshold(100_000)
