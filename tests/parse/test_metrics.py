"""Tests the reader of steps, epochs and losses."""

import math

import pytest

from trainwatch.parse.metrics import MetricReader
from trainwatch.parse.workload_changes import announced_in


def last_reading(text, pattern=""):
    reader = MetricReader(pattern)
    return [reader.read(line) for line in text.splitlines()][-1]


@pytest.mark.parametrize(
    ("text", "step", "epoch", "loss"),
    [
        ("step 120 loss 0.41", 120, None, 0.41),
        ("Epoch 3, iter 1,200: loss=0.2", 1200, 3, 0.2),
        ("step 1,200 loss 5,200", 1200, None, 5200),
        ("step 1,234,567 loss 12,345.5", 1234567, None, 12345.5),
        ("step 12_000 loss 1_500.5", 12000, None, 1500.5),
        ("step 12'000 loss 1'500.5", 12000, None, 1500.5),
        ("step 12\u202f000 loss 1\xa0500,5", 12000, None, 1500.5),
        ("step 12,34,567 loss 3", 1234567, None, 3),
        ("step 1.200 loss 5.200,25", 1200, None, 5200.25),
        ("step 1 loss 0,412\nstep 2 loss 1,125", 2, None, 1.125),
        ("step 1 loss 2,301 acc 0,41", 1, None, 2.301),
        ("gpus 0,1 step 1 loss 2,301", 1, None, 2301),
        ("step=5,loss=0.5,acc=0.9", 5, None, 0.5),
        ("step 5 loss 0.5,0.6", 5, None, None),
        ("24%|██ | 1,200/5,000 [00:04<00:05, loss=0.3]", 1200, None, 0.3),
        ("epoch,step,loss\n1,234,567", 234, 1, 567),
        (',phase,step,loss\n0,train,"1,500","2,301.5"', 1500, None, 2301.5),
        ("step,loss\nComputing the loss, please wait\n7,0.5", 7, None, 0.5),
        ("step,loss\n7,", 7, None, None),
        ("Epoche 3 step 7 loss: 0,412", 7, None, 0.412),
        ("2026-01-02 10:11:12,345 INFO train.py:88 step=5 lr=1e-4 loss=2.5e-01", 5, None, 0.25),
        ('{"loss": "0.4", "epoch": 1.25, "loss_scale": 128, "num_updates": "1e+03"}', 1000, 1.25, 0.4),
        ("step 9 loss tensor(0.5123, device='cuda:0', grad_fn=<NllLossBackward0>)", 9, None, 0.5123),
        ("{'step': 4, 'loss': np.float32(0.5)}", 4, None, 0.5),
        ("Step 3: loss = tf.Tensor(0.75, shape=(), dtype=float32)", 3, None, 0.75),
        ("Train Epoch: 1 [640/60000 (1%)]\tLoss: 1.2", 640, 1, 1.2),
        ("Epoch: [4][ 20/391]\tTime 0.1 (0.2)\tLoss 0.9 (1.4)", 20, 4, 0.9),
        ("Epoch 2/9:  42%|████▏     | 42/100 [00:04<00:05,  9.9it/s, train_loss_step=0.3, val_loss=9]", 42, 2, 0.3),
        ("  17/469 [>.............] - ETA: 3s - loss: 2.1 - val_loss: 5", 17, None, 2.1),
        ("469/469 - 3s - 6ms/step - accuracy: 0.9 - loss: 0.25", 469, None, 0.25),
        (
            "[rank3]: iteration  20/ 500 | lm loss: 6.5E+00 | loss scale: 2048.0 | number of nan iterations: 0",
            20,
            None,
            6.5,
        ),
        ("iter: 19  total_loss: 5.1  loss_ce: 1.0  data_time: 0.1", 19, None, 5.1),
        ("epoch,step,loss,val_loss\n1,50,0.7,", 50, 1, 0.7),
        ("epoch;loss\n3;0,25", None, 3, 0.25),
        ("Step\tTraining Loss\tValidation Loss\n500\t0.61\t0.9", 500, None, 0.61),
        ("  Epoch  GPU_mem  box_loss  Size\n  2/50  3.2G  1.17  640: 38% ━━━╸── 194/508 11.5it/s", 194, 2, 1.17),
        ("step 1 | loss 3.0 | Epoch 0step 2 | loss 2.0 | Ep", 2, 0, 2.0),
        ("Minibatch loss at step 850: 0.634", 850, None, 0.634),
        ("INFO: 2epoch:train:51-100batch: loss_att=0.3, loss=0.5", 100, 2, 0.5),
        ("[1/5][600/1583]\tLoss_D: 0.22\tLoss_G: 0.96", 600, 1, 0.22),
        ("Test set: Average loss: 0.03, Accuracy: 9900/10000", None, None, None),
        ("Saving the model of step 20, loss = 0.77", 20, None, None),
        ("step 5 best_loss: inf loss_weight: 0.1", 5, None, None),
        ("{'train_runtime': 16.4, 'train_loss': 0.07, 'epoch': 10.0}", None, 10, None),
    ],
)
def test_training_values(text, step, epoch, loss):
    reading = last_reading(text)
    assert (reading.step, reading.epoch, reading.loss) == (step, epoch, loss)


@pytest.mark.parametrize("value", ["nan", "NaN", "-nan", "inf", "-Infinity", "tensor(nan)", '"nan"'])
def test_values_that_are_not_finite(value):
    assert not math.isfinite(last_reading(f"step 3 loss: {value}").loss)


@pytest.mark.parametrize(
    "line",
    [
        "retrying step 5 (attempt 3)",
        "cannot read episode 412, picking another",
        "heartbeat at step 12",
        "max_steps: 1000",
        "step 0.41s",
        "3 packets transmitted, 0% packet loss, time 2003ms",
        "loss=cross_entropy nan_to_num=True",
        "using the loss inferred from nano-v2",
        "Gradient overflow (inf/nan found), reducing loss scale to 1024",
    ],
)
def test_lines_that_hold_no_training_value(line):
    assert last_reading(line) is None


def test_an_announced_size_may_have_thousands():
    assert announced_in("batch size from 1,024 to 1,536") == {"batch size": "1536"}


def test_a_pattern_replaces_the_reader():
    pattern = r"#(?P<step>\d+) J (?P<loss>\S+)"
    assert last_reading("#17 J 0.5", pattern)[1:4] == (17, None, 0.5)
    assert last_reading("#18 J 5,200", pattern)[1:4] == (18, None, 5200)
    assert last_reading("step 3 loss 9", pattern) is None


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("[190]\tvalidation_0-logloss:0.26319\tvalidation_1-logloss:0.3", 190),
        ("[10]\ttrain-ndcg@5:0.2", 10),
        ("[10]\tvalid_0's l2: 0.3", 10),
        ("[3]   cv_agg's valid auc: 0.91 + 0.01", 3),
        ("[1]\tDone  python prepare.py", None),
        ("[4312]  worker-pool: started", None),
    ],
)
def test_the_rounds_that_boosting_libraries_print_are_steps(line, step):
    reading = MetricReader().read(line)
    assert (reading and reading.step) == step
