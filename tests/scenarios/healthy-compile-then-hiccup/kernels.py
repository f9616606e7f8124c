import time


def generate(number):
    body = "".join(f"    x = x * {number + i} + {i}\n" for i in range(400))
    return compile(f"def kernel(x):\n{body}    return x\n", "<kernel>", "exec")


def compile_model(model, seconds=9):
    ends, number = time.monotonic() + seconds, 0
    while time.monotonic() < ends:
        number += 1
        generate(number)
    return model
