"""PyTorch Lightning."""

from trainwatch.ecosystem.software import RankVariables, Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "lightning",
    packages=("lightning", "pytorch_lightning"),
    source_trees=(r"/src/(lightning)/", r"/(pytorch_lightning)/(?:trainer|loops|strategies)/"),
    frames={Tag.HOUSEKEEPING: (r"/(?:strategies/launchers/subprocess_script|progress/rich_progress)\.py:run$",)},
    # It gives the ranks that it starts only their local rank.
    ranks=(RankVariables("LOCAL_RANK", "WORLD_SIZE", node="NODE_RANK"),),
)
