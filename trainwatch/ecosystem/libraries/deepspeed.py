"""DeepSpeed and its launcher."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SUCCESS_MESSAGE = "exits successfully"

SOFTWARE = Software(
    "deepspeed",
    packages=("deepspeed",),
    source_trees=(r"/(deepspeed)/(?:runtime|comm)/",),
    frames={Tag.COLLECTIVE: (r"/deepspeed/comm/",)},
    launchers=("deepspeed", "deepspeed.launcher.launch"),
    exit_reports=(r"exits with return code = (?P<status>-?\d{1,3})",),
)
