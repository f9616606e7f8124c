"""Metrics of an evaluation are read under the job's own names, and settings and training values are not."""

import pytest
from printing_job import PrintingJob

from trainwatch.model import records
from trainwatch.model.training_state import TrainingState


def after(*lines):
    job = PrintingJob()
    for _ in range(50):
        job.step()
    for line in lines:
        job.print(line)
    job.wait(2)
    return job


@pytest.mark.parametrize(
    ("line", "metrics"),
    [
        ("step 500: train loss 1.51, val loss 1.56", {"val loss": 1.56}),
        ("epoch 2: train_loss 0.31, test_accuracy 0.93", {"test_accuracy": 0.93}),
        ("Val Loss: 0.4, Acc: 87.5%, lr 0.1", {"val loss": 0.4, "val acc": 87.5}),
        ("Train Loss: 0.2 Acc: 0.9 | Val Loss: 0.4 Acc: 0.8", {"val loss": 0.4, "val acc": 0.8}),
        ("Validation Results - Loss: 0.69", {"validation loss": 0.69}),
        ("Test set: Average loss: 0.05, Accuracy: 9800/10000 (98%)", {"test loss": 0.05, "test accuracy": 0.98}),
        (
            "9/9 ━━━━ 5s 5ms/step - loss: 0.1 - mae: 0.2 - val_loss: 0.3 - val_mae: 0.4",
            {"val_loss": 0.3, "val_mae": 0.4},
        ),
        ("Epoch 3:  40%|██  | 2/5 [00:07<00:09, 1it/s, val_loss=0.3, loss=0.1]", {"val_loss": 0.3}),
        (
            "{'eval_loss': '0.3', 'eval_f1': 0.9, 'eval_custom': 2, 'eval_runtime': 9.6, 'eval_steps_per_second': 5.6}",
            {"eval_loss": 0.3, "eval_f1": 0.9, "eval_custom": 2},
        ),
        ("Test: [ 15/156]  Loss:  0.24 (0.33)  Acc@1: 100.0 (96.05)", {"test loss": 0.33, "test acc@1": 96.05}),
        ("Epoch(val) [10][7/7]    accuracy/top1: 90.8  data_time: 0.03", {"val accuracy/top1": 90.8}),
        ("[10]\ttrain-rmse:0.2\tvalidation_0-rmse:0.3", {"validation_0-rmse": 0.3}),
        ("[10]\tvalid_0's l2: 0.3", {"valid l2": 0.3}),
        ("Eval num_timesteps=1000, episode_reward=200.00 +/- 0.00", {"eval episode_reward": 200}),
        ("val_loss nan", {"val_loss": "nan"}),
        ("Namespace(eval_steps=500, val_loss_weight=0.5, test_size=0.2)", {}),
        ("train size: 45000, val size: 5000, test: 10000", {}),
        ("Epoch 3: val_loss improved from 0.5 to 0.4, saving model", {}),
        ("best val acc 0.91", {}),
        ("Validation:  50%|██  | 2/4 [00:01<00:01, 2it/s, loss=0.9]", {}),
        ("val [3/40] loss 0.9", {}),
        ("device cuda, interval 10, latest loss 0.5", {}),
        ("12:00:01 src/eval.py:41 step 5 loss 0.5", {}),
    ],
)
def test_a_line(line, metrics):
    assert after(line).now.validation == metrics


def test_the_rows_of_a_table():
    job = after("Epoch  Training Loss  Validation Loss  Accuracy", "1      0.5            0.4              0.8")
    assert job.now.validation == {"validation loss": 0.4, "validation accuracy": 0.8}


def test_a_value_that_is_printed_and_logged_is_listed_once_and_a_late_event_file_does_not_replace_it():
    job = after("val loss 0.4 lr 0.1", "step 9 loss 0.5 lr 0.02 grad_norm 1.5")
    late = records.ScalarStep(1, {"loss": 2.0, "Loss/val": 0.9, "val/f1": 0.7, "lr": 0.5, "grad_norm": 9.0})
    job.feed(records.Output("events", [], scalars=True, scalar_steps=[late]))
    job.wait(2)
    assert job.now.validation == {"val loss": 0.4, "val/f1": 0.7}
    assert (job.now.learning_rate, job.now.gradient_norm) == (0.02, 1.5)


def test_the_optimizers_own_rate_outranks_a_printed_one():
    job = after("step 9 loss 0.5 lr 0.001")
    job.feed(records.Output("probe", [], scalars=True, is_from_probe=True, state=TrainingState(learning_rate=0.00125)))
    job.print("step 10 loss 0.5 lr 0.001")
    job.wait(2)
    assert job.now.learning_rate == 0.00125


def test_a_rate_on_its_own_line_counts_only_during_the_training():
    job = PrintingJob()
    job.print("learning_rate: 0.1")
    job.wait(2)
    assert job.now.learning_rate is None
    assert after("|    learning_rate        | 0.0003      |").now.learning_rate == 0.0003
    assert after("POLY_LR_POWER: 0.9", "ignoring lr0=0.01", "min lr 0.1", "max_grad_norm: 1").now.learning_rate is None


def test_many_metrics_are_bounded_and_keep_the_first():
    job = after(" ".join(["val_loss 0.4", *(f"val_iou_{number} 0.5" for number in range(100))]))
    assert len(job.now.validation) == 16
    assert job.now.validation["val_loss"] == 0.4
