"""Privacy budgets and accounting: the only code that draws noise or counts its cost."""

from ._accounting import epsilon_from_rho, rho_from_epsilon
from ._budget import BudgetExceededError, PrivacyBudget
from ._noise import PrivacyWarning
from ._pipeline import check_pipeline
from ._spent import PrivacySpent, Release

__all__ = [
    "BudgetExceededError",
    "PrivacyBudget",
    "PrivacySpent",
    "PrivacyWarning",
    "Release",
    "check_pipeline",
    "epsilon_from_rho",
    "rho_from_epsilon",
]
