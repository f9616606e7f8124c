import torch
import torch.distributed as dist


class ShardedMomentum(torch.optim.Optimizer):
    """SGD with momentum, of which each rank keeps only its own share."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.buffers = {}

    @torch.no_grad()
    def step(self):
        group = self.param_groups[0]
        for index, parameter in enumerate(group["params"]):
            owner = index % dist.get_world_size()
            if owner == dist.get_rank():
                buffer = self.buffers.setdefault(index, torch.zeros_like(parameter))
                parameter.sub_(buffer.mul_(0.9).add_(parameter.grad), alpha=group["lr"])
            dist.broadcast(parameter.data, owner)

    def state_dict(self):
        shares = [None] * dist.get_world_size()
        dist.all_gather_object(shares, self.buffers)
        return {index: buffer for share in shares for index, buffer in share.items()}
