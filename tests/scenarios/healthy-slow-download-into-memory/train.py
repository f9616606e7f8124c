import http.client
import subprocess
import sys
import time

from linear import Regressor, draw


def fetch(port, name):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", name)
    return connection.getresponse().read()


with subprocess.Popen([sys.executable, "mirror.py"], stdout=subprocess.PIPE) as mirror:
    port, model = int(mirror.stdout.readline()), Regressor()
    for step in range(1, 81):
        print(f"step {step} loss {model.update(*draw()):.4f}", flush=True)
        time.sleep(0.1)
        if step == 50:
            print(f"shard 2: {len(fetch(port, '/shard-2.bin'))} bytes", flush=True)
