"""Tests what the label of a number is taken to mean, each rule beside its nearest look-alike."""

import pytest

from trainwatch.parse.metrics import MetricReader


def read(*lines):
    reader = MetricReader()
    return [reader.read(line) for line in lines][-1]


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("batch 3 step 40 global_step 900 loss 0.5", 900),
        ("batch 3 step 40 loss 0.5", 40),
        ("episode 7 batch 3 loss 0.5", 3),
        ("batch_idx 12 loss 0.5", 12),
        ("[20/391] loss 0.5", 20),
        ("loss 0.5 correct 20/391", None),
        ("[400/391] loss 0.5", None),
        ("warmup_steps 100 loss 0.5", None),
        ("eval_steps 100 loss 0.5", None),
        ("sec/step 2 loss 0.5", None),
        ("step 20ms loss 0.5", None),
        ("step 1767000000 loss 0.5", None),
    ],
)
def test_the_step_is_the_best_counter_and_no_setting_score_or_time(line, step):
    assert read(line).step == step


@pytest.mark.parametrize(
    ("line", "epoch"),
    [
        ("epoch 3 loss 0.5", 3),
        ("[3/25][50/1583] loss 0.5", 3),
        ("max_epoch 3 loss 0.5", None),
        ("epoch 3s loss 1", None),
    ],
)
def test_the_epoch_is_no_setting_or_time(line, epoch):
    assert read(line).epoch == epoch


@pytest.mark.parametrize(
    ("line", "loss", "validation_loss"),
    [
        ("step 1 box_loss 1 total_loss 2 loss 3", 3, None),
        ("step 1 box_loss 1 total_loss 2", 2, None),
        ("step 1 box_loss 1 cls_loss 2", 1, None),
        ("step 1 loss_scale 1024 best_loss 0.1", None, None),
        ("step 1 loss 1 val_loss 2", 1, 2),
        ("validation step 1 loss 2", None, 2),
        ("step 1 val_acc 0.9 loss 1", 1, None),
        ("/data/eval/run.py step 1 loss 1", 1, None),
        ("saving step 1 loss 1", None, None),
    ],
)
def test_the_training_loss_is_told_from_other_losses(line, loss, validation_loss):
    reading = read(line)
    assert (reading.loss, reading.validation_loss) == (loss, validation_loss)


def test_an_average_belongs_to_the_evaluation_just_before_it():
    assert read("eval step 5", "average loss 2").loss is None
    assert read("train step 5", "average loss 2").loss == 2


@pytest.mark.parametrize(
    ("line", "is_bar"),
    [
        (" 42%|████  | 42/100 [00:04<00:05, 9.9it/s]", True),
        ("42it [00:04, 9.9it/s]", True),
        ("Epoch: [4][20/391] Loss 0.9", True),
        ("step 20/391 loss 0.9", False),
        ("proof loss 0.9", False),
    ],
)
def test_a_progress_bar_is_told_from_a_named_counter(line, is_bar):
    assert read(line).is_bar is is_bar


@pytest.mark.parametrize(
    ("adversarial", "ordinary"),
    [
        ("generator loss 1", "data generator ready, loss 1"),
        ("d_loss 1", "loss_3d 1"),
        ("loss_g 1", "mem 3.2G loss 1"),
        ("value_loss 1", "loss value 1"),
        ("entropy_loss 1", "cross_entropy_loss 1"),
        ("policy_loss 1", "lr policy cosine, loss 1"),
        ("loss 1 reward 2", "loss 1 rewards/chosen 2"),
        ("loss 1 episode_return 2", "loss 1 return code 2"),
        ("loss 1 epsilon 0.1", "loss 1 epsilon 0.1 delta 1e-5"),
        ("gan loss 1", "/home/gan/train.py loss 1"),
    ],
)
def test_signs_of_a_gan_or_of_reinforcement_learning(adversarial, ordinary):
    assert read(f"step 1 | {adversarial}").adversarial
    assert not read(f"step 1 | {ordinary}").adversarial


def test_rewards_on_lines_of_their_own_count_from_the_second():
    assert not read("reward 5", "step 1 loss 1").adversarial
    assert read("reward 5", "reward 6", "step 1 loss 1").adversarial
