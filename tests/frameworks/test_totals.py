"""Each framework's total is known in optimizer steps with no bar to show it, and so are its other figures."""

import pytest
from whole_run import run_to_end

BOOSTING_DATA = """
    import numpy
    x = numpy.random.default_rng(0).random((200, 5)); y = x.sum(axis=1)
"""


@pytest.mark.parametrize(("limit", "total", "epochs"), [("max_epochs=3", 9, 3), ("max_steps=7", 7, None)])
def test_lightning_with_accumulation(lab, limit, total, epochs):
    job = f"""
    import lightning, torch
    class Model(lightning.LightningModule):
        def __init__(self): super().__init__(); self.layer = torch.nn.Linear(4, 1)
        def training_step(self, batch, index): return self.layer(batch).square().mean()
        def validation_step(self, batch, index): self.log("val_acc", 0.5)
        def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.02)
    loader = torch.utils.data.DataLoader(torch.randn(10, 4))
    logger = lightning.pytorch.loggers.CSVLogger(".")
    trainer = lightning.Trainer({limit}, accumulate_grad_batches=4, enable_progress_bar=False, logger=logger)
    trainer.fit(Model(), loader, loader)
    """
    summary = run_to_end(lab, job).summary
    assert (summary["step"], summary["total_steps"], summary["total_epochs"]) == (total, total, epochs)
    assert (summary["learning_rate"], summary["validation"]) == (0.02, {"val_acc": 0.5})
    assert summary["last_checkpoint"]["step"] == total


def test_the_trainer_of_transformers(lab):
    job = """
    import torch, transformers
    class Model(torch.nn.Module):
        def __init__(self): super().__init__(); self.layer = torch.nn.Linear(4, 1)
        def forward(self, inputs, labels): return {"loss": self.layer(inputs).square().mean(), "logits": inputs}
    rows = [{"inputs": torch.randn(4), "labels": torch.ones(1)} for _ in range(80)]
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=2, gradient_accumulation_steps=2, eval_strategy="epoch", logging_steps=1,
        disable_tqdm=True,
    )
    score = lambda predictions: {"f1": 0.25}
    transformers.Trainer(Model(), arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=score).train()
    """
    summary = run_to_end(lab, job).summary
    assert (summary["step"], summary["total_steps"], summary["total_epochs"]) == (10, 10, 2)
    assert (set(summary["validation"]), summary["validation"]["eval_f1"]) == ({"eval_loss", "eval_f1"}, 0.25)
    assert summary["gradient_norm"] > 0
    assert summary["last_checkpoint"]["path"].endswith("out/checkpoint-10")


def test_keras(lab):
    lab.env["KERAS_BACKEND"] = "torch"
    job = f"""{BOOSTING_DATA}
    import keras
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    model.fit(x, y, batch_size=20, epochs=3, validation_data=(x, y), verbose=0)
    """
    summary = run_to_end(lab, job).summary
    assert (summary["step"], summary["total_steps"], summary["total_epochs"]) == (30, 30, 3)
    assert set(summary["validation"]) == {"val_loss", "val_mae"}


@pytest.mark.parametrize(
    ("training", "metric"),
    [
        (
            "import xgboost as b; d = b.DMatrix(x, y); b.train({}, d, 40, evals=[(d, 'val')], verbose_eval=0)",
            "val-rmse",
        ),
        ("import lightgbm as b; b.train({}, b.Dataset(x, y), 40, valid_sets=[b.Dataset(x, y)])", "valid_0-l2"),
    ],
    ids=["XGBoost", "LightGBM"],
)
def test_boosting(lab, training, metric):
    summary = run_to_end(lab, f"{BOOSTING_DATA}\n    {training}").summary
    assert (summary["step"], summary["total_steps"], list(summary["validation"])) == (40, 40, [metric])


def test_stable_baselines_counts_timesteps_which_are_no_steps(lab):
    job = """
    import stable_baselines3
    stable_baselines3.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=2).learn(256)
    """
    summary = run_to_end(lab, job).summary
    assert (summary["step"], summary["total_steps"], summary["share_done"]) == (8, None, 1)
    assert (summary["bar"]["name"], summary["bar"]["total"], summary["learning_rate"]) == ("timestep", 256, 3e-4)


@pytest.mark.parametrize(
    "setup",
    [
        "import wandb; wandb.init(mode='offline'); log = wandb.log",
        "import mlflow; mlflow.set_tracking_uri('file:runs'); log = mlflow.log_metrics",
    ],
    ids=["W&B", "MLflow"],
)
def test_values_that_go_only_to_a_tracker(lab, setup):
    lab.env["MLFLOW_ALLOW_FILE_STORE"] = "true"
    job = f"""
    {setup}
    for step in range(5):
        log({{"loss": 0.5, "lr": 0.125, "grad_norm": 2.5}})
    log({{"val/accuracy": 0.75, "val/samples": 100}})
    """
    summary = run_to_end(lab, job).summary
    assert (summary["learning_rate"], summary["gradient_norm"]) == (0.125, 2.5)
    assert summary["validation"] == {"val/accuracy": 0.75}
