import logging
import time

import numpy as np

from linear import Regressor
from vec_env import VecEnv

logging.basicConfig(level=logging.INFO, format="[%(asctime)s] %(message)s")
envs, critic = VecEnv([500, 500, 17, 500]), Regressor()
for iteration in range(1000):
    envs.step_async(np.random.randn(4))
    states = envs.step_wait()
    logging.info("iter %d | loss %.4f", iteration, critic.update(states, states.sum(1)))
    time.sleep(0.1)
