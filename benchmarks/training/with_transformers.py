"""A small GPT-2 under the Trainer, compiled, with evaluation and rotating checkpoints."""

import torch
import transformers
from corpus import CONTEXT, Passages, time_is_up


class StopInTime(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = time_is_up()


def collate(passages: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    batch = torch.stack(passages)[:, :CONTEXT]
    return {"input_ids": batch, "labels": batch}


shape = transformers.GPT2Config(
    vocab_size=256, n_positions=CONTEXT, n_embd=96, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0
)
arguments = transformers.TrainingArguments(
    output_dir="checkpoints",
    use_cpu=True,
    torch_compile=True,
    num_train_epochs=1000,
    learning_rate=1e-3,
    warmup_steps=100,
    logging_steps=50,
    eval_strategy="steps",
    eval_steps=500,
    save_steps=500,
    save_total_limit=2,
    dataloader_num_workers=1,
    report_to=[],
)
transformers.Trainer(
    model=transformers.GPT2LMHeadModel(shape),
    args=arguments,
    data_collator=collate,
    train_dataset=Passages("training", 8000),
    eval_dataset=Passages("validation", 2000),
    callbacks=[StopInTime()],
).train()
