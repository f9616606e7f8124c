"""Usage: KERAS_BACKEND=torch keras_job.py STEPS FIRST_NAN_STEP"""

import sys
import time

import keras
import numpy as np

STEPS, FIRST_NAN = map(int, sys.argv[1:3])

inputs = np.random.randn(STEPS * 4, 4)
if FIRST_NAN:
    inputs[FIRST_NAN * 8 - 1] = np.nan
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.005), "mse")
pace = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: time.sleep(0.1))
checks = (np.ones((16, 4)), np.full(16, 9.0))
fitted = model.fit(inputs, np.ones(len(inputs)), 8, 2, callbacks=[pace], validation_data=checks, shuffle=False)
with open("truth", "w") as truth:
    print(STEPS // 2, fitted.history["loss"][-1], file=truth)
