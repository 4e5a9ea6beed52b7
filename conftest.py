"""SciPy reads this when it is imported, and scikit-learn's dispatch needs it."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"
