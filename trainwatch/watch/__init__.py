"""The only wiring: where records come from, and who carries out the effects."""
