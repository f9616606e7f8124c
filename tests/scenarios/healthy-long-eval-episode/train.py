import time

import numpy as np

from linear import Regressor, draw


class Walker:
    def reset(self):
        self.frame, self.state = 0, np.zeros(16)
        return self.state

    def step(self, action):
        self.frame += 1
        self.state = 0.9 * self.state + 0.1 * np.random.randn(16) - 0.01 * action
        time.sleep(1 / 50)
        return self.state, float(np.exp(-self.state @ self.state)), self.frame >= 580


def play(env, policy):
    obs, done, episode_return = env.reset(), False, 0.0
    while not done:
        obs, reward, done = env.step(np.tanh(obs @ policy.weights))
        episode_return += reward
    return episode_return


policy = Regressor()
for update in range(1, 81):
    print(f"update {update} policy_loss {policy.update(*draw()):.4f}", flush=True)
    time.sleep(0.1)
    if update == 55:
        print(f"eval return {play(Walker(), policy):.1f}", flush=True)
