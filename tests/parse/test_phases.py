"""The phase of each stack in a profile. The frames are those of real runs."""

import pytest
from simulation import SITE, STANDARD

from trainwatch.model.stacks import Code, Frame
from trainwatch.parse.phase_profile import profile_in

TOP = "<module> (train.py:1)"
LOOP = f"{TOP};train_and_evaluate (train.py:2)"
BACKWARD = f"backward ({SITE}/torch/_tensor.py:1);backward ({SITE}/torch/autograd/__init__.py:1)"
MODULE = f"_call_impl ({SITE}/torch/nn/modules/module.py:1)"
LINEAR = f"{MODULE};forward ({SITE}/torch/nn/modules/linear.py:1)"
LOADER = f"{SITE}/torch/utils/data/dataloader.py"
FETCH = f"__next__ ({LOADER}:1);fetch ({SITE}/torch/utils/data/_utils/fetch.py:1)"
JAX_VALUE = f"__float__ ({SITE}/jax/_src/array.py:1);_value ({SITE}/jax/_src/array.py:2)"
TRAINER = f"{SITE}/transformers/trainer.py"
HOOK = f"call_event ({SITE}/transformers/trainer_callback.py:1);on_step_end (hooks.py:5)"


def profile(folded, lines=None):
    def quote(frame):
        return Frame(frame.file, frame.function, frame.line, Code((lines or {}).get(frame.line, "")))

    return profile_in(folded, 1, "/job", quote, lambda file: [(lines or {}).get(n, "") for n in range(1, 10)])


STACKS = {
    "a hook that logs": (
        f"{LINEAR};__call__ (p.py:5);add_histogram ({SITE}/torch/utils/tensorboard/writer.py:1)",
        {},
        "logging",
    ),
    "a logged value in a helper": (
        "shared (m.py:5);overlap (m.py:9)",
        {5: "log('recall', overlap(y))"},
        "evaluation metrics",
    ),
    "a value that is only logged": (
        "outline (m.py:5)",
        {2: "gap = outline(y)", 4: "wandb.log(dict(gap=gap))"},
        "evaluation metrics",
    ),
    "a value that is also used": (
        "outline (m.py:5)",
        {2: "gap = outline(y)", 4: "print(gap)", 6: "z = 2 * gap"},
        "other",
    ),
    "a step that returns its state": ("", {2: "p, o, loss = fit_once(p, o, x)"}, "compute"),
    "a value that is changed": ("", {2: "total = add(total, x)"}, "other"),
    "a model in a callback": (f"{HOOK};{LINEAR}", {}, "evaluation validation"),
    "the Trainer's saving": (
        f"_maybe_log_save_evaluate ({TRAINER}:1);_save_checkpoint ({TRAINER}:2)",
        {},
        "checkpoints",
    ),
    "an environment in a generator": (
        "stream (d.py:5);step (e.py:6)",
        {2: "for x in stream():", 5: "o = envs.step(a)"},
        "other simulation",
    ),
    "a batch from any function": ("deform (data.py:5)", {2: "images, labels = deform(raw)"}, "data_loading"),
    "a generator that calls JAX": (
        f"windows (d.py:5);asarray ({SITE}/jax/_src/numpy/a.py:1)",
        {2: "for x in windows():"},
        "data_loading",
    ),
    "a layer's output that is named x": (f"embed (m.py:5);{LINEAR}", {2: "x = embed(ids)"}, "forward"),
    "the evaluation of a function that also saves": (
        f"evaluate_and_save (t.py:5);validate (t.py:6);{LINEAR}",
        {},
        "evaluation validation",
    ),
    "the Trainer's evaluation": (
        f"_maybe_log_save_evaluate ({TRAINER}:1);evaluate ({TRAINER}:2);{LINEAR}",
        {},
        "evaluation validation",
    ),
    "the loop's own function, in a validation": (
        f"validate (train.py:5);train_and_evaluate (train.py:2);{LINEAR}",
        {},
        "evaluation validation",
    ),
    "a metric that is the loss": (
        f"forward ({SITE}/torchmetrics/metric.py:1);update ({SITE}/torchmetrics/image/ssim.py:1)",
        {},
        "forward",
    ),
    "a loss that is named like loading": ("load_balancing_loss (m.py:5)", {}, "forward"),
    "a table that is written": (f"keep (t.py:5);to_csv ({SITE}/pandas/core/generic.py:1)", {}, "checkpoints"),
    "a layer": (LINEAR, {}, "forward"),
    "a model's own log and decode": (
        f"{MODULE};forward (m.py:5);decode_tokens (m.py:6);log_scale (m.py:7)",
        {},
        "forward",
    ),
    "a log-probability": ("log_prob (m.py:5)", {}, "other"),
    "the optimizer": (
        f"wrapper ({SITE}/torch/optim/optimizer.py:1);step ({SITE}/torch/optim/adam.py:1)",
        {},
        "optimizer",
    ),
    "a dataset": (f"{FETCH};__getitem__ (data.py:5)", {}, "data_loading"),
    "a loader in a progress bar": (f"__iter__ ({SITE}/tqdm/std.py:1);{FETCH}", {}, "data_loading"),
    "a teacher in the dataset": (f"{FETCH};__getitem__ (data.py:5);{LINEAR}", {}, "forward"),
    "a wait for a worker": (f"__next__ ({LOADER}:1);_get_data ({LOADER}:2)", {}, "data_loading awaits_batch"),
    "new workers": (f"__iter__ ({LOADER}:1);_get_iterator ({LOADER}:2)", {}, "data_loading new_workers"),
    "a generator with any name": ("windows (data.py:5)", {2: "for x, y in windows(series):"}, "data_loading"),
    "a generator and an item with any name": ("windows (data.py:5)", {2: "for w in windows(series):"}, "data_loading"),
    "children that are started in a list": (
        f"<listcomp> (train.py:2);__init__ ({STANDARD}/subprocess.py:1)",
        {2: "for child in [Popen(command) for command in commands]:"},
        "other",
    ),
    "the same function, called": ("windows (data.py:5)", {2: "z = windows(series)"}, "other"),
    "a generator of episodes": ("stream (data.py:5);rollout (env.py:6)", {2: "for x in stream():"}, "other simulation"),
    "get_batch": ("get_batch (data.py:5)", {}, "data_loading"),
    "a validation's loader": (f"validate (train.py:5);{FETCH}", {}, "evaluation validation"),
    "a prediction": (f"predict (agent.py:5);{LINEAR}", {}, "evaluation"),
    "a metric": (f"roc_auc_score ({SITE}/sklearn/metrics/_ranking.py:1)", {}, "evaluation metrics"),
    "generating to learn from": (
        f"generate ({SITE}/transformers/generation/utils.py:1);{LINEAR}",
        {},
        "other simulation",
    ),
    "generating in a callback": (
        f"{HOOK};generate ({SITE}/transformers/generation/utils.py:1)",
        {},
        "evaluation validation",
    ),
    "torch.save": (f"keep (train.py:5);save ({SITE}/torch/serialization.py:1)", {}, "checkpoints"),
    "a plot in a logging function": (
        f"log_images (t.py:5);savefig ({SITE}/matplotlib/figure.py:1)",
        {},
        "logging plotting",
    ),
    "gc.collect": (f"{HOOK};settle (hooks.py:6)", {6: "gc.collect()"}, "other garbage"),
    "a callback": (f"{HOOK};norms (hooks.py:6)", {}, "other callback"),
    "a callback that throttles": (HOOK, {5: "time.sleep(self.pause)"}, "other pacing"),
    "a dataset that keeps a rate": (
        f"{FETCH};__getitem__ (d.py:5)",
        {5: "time.sleep(max(0, due - now))"},
        "other pacing",
    ),
    "a collective": (f"all_reduce ({SITE}/torch/distributed/distributed_c10d.py:1)", {}, "waiting_for_ranks"),
    "a jitted call": ("", {2: "state, loss = train_step(state, batch)"}, "compute"),
    "a logger that waits for JAX": (f"log_metrics (train.py:5);{JAX_VALUE}", {}, "compute"),
    "a compilation": (
        f"cache_miss ({SITE}/jax/_src/pjit.py:1);backend_compile ({SITE}/jax/_src/compiler.py:1)",
        {},
        "compilation",
    ),
    "a deep copy": (f"deepcopy ({STANDARD}/copy.py:1)", {}, "other copying"),
}


@pytest.mark.parametrize(("below_the_loop", "lines", "expected"), STACKS.values(), ids=STACKS)
def test_a_stack_is_in_its_phase(below_the_loop, lines, expected):
    stack = ";".join(filter(None, [LOOP, below_the_loop]))
    largest, rest = profile(f"{stack} 70\n{TOP};train_and_evaluate (train.py:3);{BACKWARD} 30\n", lines).slices
    assert (f"{largest.phase} {largest.task}".strip(), largest.share) == (expected, 0.7)
    assert (rest.phase, rest.place.line) == ("backward", 3)


def test_the_thread_that_trains_is_profiled_and_a_busy_one_beside_it_is_background():
    thread = f"_bootstrap ({STANDARD}/threading.py:1)"
    found = profile(
        f"thread (1): MainThread;{TOP};join ({STANDARD}/threading.py:2) 100\n"
        f"thread (2): trainer;{thread};fit (train.py:5);{BACKWARD} 100\n"
        f"thread (3);{thread};produce (data.py:7) 40\n"
        f"thread (3);{thread};produce (data.py:8);put ({STANDARD}/queue.py:1) 60\n"
    )
    assert [(each.phase, each.share) for each in found.slices] == [("backward", 1.0)]
    assert [(each.place.line, each.share) for each in found.background] == [(7, 0.4)]


@pytest.mark.parametrize(
    ("statement", "phase"),
    [
        ("for result in solve(cases):", "other"),
        ("answer = next(solver)", "other"),
        ("for step, (x, y) in enumerate(windows(series)):", "data_loading"),
        ("for rows in minibatches(table):", "data_loading"),
        ("rows = next(train_loader)", "data_loading"),
    ],
)
def test_where_no_model_is_seen_only_what_is_named_like_data_is_loaded(statement, phase):
    assert [each.phase for each in profile(f"{LOOP};produce (work.py:5) 100", {2: statement}).slices] == [phase]


def test_a_generator_that_runs_the_model_is_no_data_loading():
    stacks = [
        f"{LOOP};games (d.py:5);legal_moves (d.py:9) 60",
        f"{LOOP};games (d.py:6);{LINEAR} 10",
        f"{LOOP};{BACKWARD} 30",
    ]
    found = profile("\n".join(stacks), {2: "for positions in games(net):"})
    assert [each.phase for each in found.slices] == ["other", "backward", "forward"]


@pytest.mark.parametrize(
    ("below_the_loop", "line", "reads_device"),
    [
        ("", "total += loss.item()", True),
        (f";_maybe_log_save_evaluate ({TRAINER}:1)", "trainer.train()", True),
        (f";synchronize ({SITE}/torch/cuda/__init__.py:1)", "torch.cuda.synchronize()", True),
        (f";_maybe_log_save_evaluate ({TRAINER}:1);log ({TRAINER}:2)", "trainer.train()", False),
        (f";{LINEAR}", "total += model(x).item()", False),
    ],
)
def test_a_read_of_a_tensors_value_is_marked(below_the_loop, line, reads_device):
    assert profile(f"{LOOP}{below_the_loop} 10", {2: line}).slices[0].reads_device == reads_device


def test_the_shares_add_up_however_many_lines_there_are():
    found = profile("".join(f"{TOP};work (train.py:{line}) 1\n" for line in range(2, 202)))
    assert len(found.slices) < 40 and sum(each.share for each in found.slices) == pytest.approx(1)


def test_no_samples_give_no_profile():
    assert profile("py-spy> Sampling process 80 times a second for 3 seconds.\n") is None


@pytest.mark.parametrize(
    "misread", ["f (a\0b.py:3)", "__spec__ (__loader__:40723248)", "_id (_name)", "a=b/c (x.py:1)"]
)
def test_strings_that_py_spy_took_for_a_frame_are_no_place(misread):
    assert [each.place.name for each in profile(f"{LOOP};{misread} 5").slices] == ["train_and_evaluate"]


@pytest.mark.parametrize(("line", "phase"), [("    ready.put(rows)", "data_loading"), ("    total += rows", "other")])
def test_a_thread_that_fills_a_queue_makes_batches(line, phase):
    thread = f"thread (2);_bootstrap ({STANDARD}/threading.py:1);run (feed.py:4);draw (feed.py:9) 90"
    source = {3: "def run():", 4: "    rows = draw()", 5: line}
    found = profile(f"thread (1);{LOOP};{BACKWARD} 100\n{thread}", source)
    assert [each.phase for each in found.background] == [phase]


@pytest.mark.parametrize(
    ("body", "trains"),
    [
        (["x = augment(x)", "loss(x).backward()"], True),
        (["x = augment(x)", "with autocast():", "    loss(x).backward()"], True),
        (["x = augment(x)", "score(x)"], False),
        (["x = augment(x)", "if rank > 0:", "    loss(x).backward()"], False),
        (["x = augment(x)", "if rank == 0:", "    continue", "loss(x).backward()"], False),
    ],
)
def test_a_process_that_no_sample_shows_in_backward_trains_if_its_loop_always_calls_it(body, trains):
    source = ["def main():", "    for x in data:", *(f"        {line}" for line in body)]
    found = profile("main (train.py:3);augment (data.py:20) 100", dict(enumerate(source, 1)))
    assert found.is_in_training_loop is trains


@pytest.mark.parametrize(
    ("header", "body", "phases"),
    [
        ("for x, y in tqdm(val_loader):", "score(model(x))", {"evaluation"}),
        ('for x in loaders["test"]:', "score(model(x))", {"evaluation"}),
        ("for x, y in val_loader:", "model(x).backward()", {"forward", "data_loading"}),
        ("for x, y in values:", "score(model(x))", {"forward", "data_loading"}),
        ("for x, y in latest:", "score(model(x))", {"forward", "data_loading"}),
    ],
)
def test_a_loop_over_held_out_data_beside_the_training_loop_is_evaluation(header, body, phases):
    source = ["for x in loader:", "    model(x).backward()", header, f"    {body}"]
    stacks = [f"<module> (train.py:{line});{frames} 10" for line, frames in [(2, BACKWARD), (3, FETCH), (4, LINEAR)]]
    slices = profile("\n".join(stacks), dict(enumerate(source, 1))).slices
    assert {part.phase for part in slices} == {"backward", *phases}
