"""Horovod and its launcher."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software("horovod", frames={Tag.COLLECTIVE: (r"/horovod/",)}, launchers=("horovodrun",))
