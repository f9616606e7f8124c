import torch
from torch import nn

import card


def capture(layer, inputs, output):
    if layer.training:
        layer.activations.append(card.put(inputs[0].detach()))


def measure(layer, grad_input, grad_output):
    layer.sample_norms = layer.activations.pop().norm(dim=1) * grad_output[0].norm(dim=1)


def attach(model):
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.activations = []
            layer.register_forward_hook(capture)
            layer.register_full_backward_hook(measure)


def add_noise(model, scale):
    for parameter in model.parameters():
        parameter.grad += scale * torch.randn_like(parameter)
