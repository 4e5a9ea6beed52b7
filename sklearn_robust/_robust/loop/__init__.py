"""The loop of every robust fit. Start at `_loop`."""

from ._core import (
    FALSE_ALARMS,
    FAR,
    MAX_CORE_COLUMNS,
    column_core,
    core_groups,
    log_choose,
    split_off,
)
from ._doubt import doubtful
from ._groups import DOMINANCE, EVIDENCE, EXACT, RISE, Group, breadth, cuts_apart, modes
from ._loop import Allowance, Outcome, Settings, reweight
from ._path import Path
