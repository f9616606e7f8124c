"""FlashAttention."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software("flash_attn", packages=("flash_attn",))
