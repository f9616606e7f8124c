import http.client
import random
import sys
import time


def post(port, path, body):
    delay, warned = 0.25, False
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        try:
            connection.request("POST", path, body)
            if connection.getresponse().status < 500:
                return
        except OSError:
            pass
        finally:
            connection.close()
        if not warned:
            print("tracker: Network error, will keep trying in the meantime", file=sys.stderr, flush=True)
            warned = True
        time.sleep(delay * random.uniform(1, 1.25))
        delay = min(2 * delay, 60)


def log_images(port, step, images):
    post(port, f"/media/{step}", images.clamp(0, 1).mul(255).byte().numpy().tobytes())
