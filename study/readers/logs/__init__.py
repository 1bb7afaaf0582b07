"""Logs as they are exported.

`reading.py` is the door. `arrays.py` turns arrays and Minari data sets into tables, and `roles.py`
says what each column is for. If none is the state, `features.py` takes the usable ones, and
`leaks.py` asks about any that may follow the action. `labelling.py` numbers the states and actions,
`observations.py` keeps states that repeat too little as raw columns, and `order.py` puts the rows
in time order. `alignment.py` brings each step's state, action and reward onto one row,
`durations.py` finds how long it took, and `chains.py` links it to its next state. `last_rows.py`
lists the ways in which episodes may end, and `propensities.py` reads logged probabilities.
"""

from study.readers.logs.log import UNKNOWN, Log
from study.readers.logs.reading import read_log

__all__ = ["UNKNOWN", "Log", "read_log"]
