import asyncio

import reward_server
from linear import Regressor, draw


async def score(reader, writer, completion):
    writer.write(completion.encode() + b"\n")
    await writer.drain()
    return float(await reader.readline())


async def main():
    reader, writer = await asyncio.open_connection(*reward_server.start())
    model = Regressor()
    for step in range(1, 601):
        reward = await score(reader, writer, "token " * (step * 5 % 53))
        x, y = draw()
        print(f"step {step} reward {reward:.3f} loss {model.update(x, y + reward):.4f}", flush=True)
        await asyncio.sleep(0.1)


asyncio.run(main())
