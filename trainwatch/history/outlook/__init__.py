"""Works out where the run will end, and when. Whether an incident opens never depends on it.

A total is claimed only where the job shows one for the whole run. What is less certain is passed on as the job's own
bar, with no claim about what that covers.

| file | its job |
|---|---|
| `outlook.py` | takes in the output and the frameworks' plans |
| `forecast.py` | turns those into the `Forecast` |
| `bars.py` | follows one progress bar or counter |
| `epochs.py` | follows the epochs that the job prints |
| `scope.py` | picks the training's bar, and decides whether it covers the run or one epoch |
| `step_ratio.py` | finds how many of a bar's units make one step, as under gradient accumulation |
| `pace.py` | measures the time of a unit, and of the pauses between units |
"""

from trainwatch.history.outlook.forecast import Forecast, StepsNow
from trainwatch.history.outlook.outlook import Outlook

__all__ = ["Forecast", "Outlook", "StepsNow"]
