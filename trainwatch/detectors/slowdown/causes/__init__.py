"""The causes of a slowdown: of the GPU, of the host, and of the job itself. `choose` picks one of those that fit."""
