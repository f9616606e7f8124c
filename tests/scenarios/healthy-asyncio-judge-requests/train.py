import asyncio
import time

from linear import Regressor, draw


async def judge(reader, writer):
    """A local stand-in for the judging service."""
    answer = await reader.readline()
    await asyncio.sleep(0.2)
    writer.write(b"%d\n" % (len(answer) % 5))
    writer.close()


async def ask(address, slots, answer):
    async with slots:
        reader, writer = await asyncio.open_connection(*address)
        writer.write(answer.encode() + b"\n")
        grade = int(await reader.readline())
        writer.close()
        return grade


async def grade_all(answers):
    async with await asyncio.start_server(judge, "127.0.0.1", 0) as server:
        address, slots = server.sockets[0].getsockname(), asyncio.Semaphore(4)
        return await asyncio.gather(*(ask(address, slots, answer) for answer in answers))


model = Regressor()
for step in range(1, 76):
    print(f"step {step} | loss {model.update(*draw()):.4f}", flush=True)
    time.sleep(0.1)
    if step == 50:
        grades = asyncio.run(grade_all([f"answer {i} " * 40 for i in range(200)]))
        print(f"mean grade {sum(grades) / len(grades):.2f}", flush=True)
