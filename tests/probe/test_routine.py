"""Most steps of a healthy job call no check, and the checks still know all that happened in them."""

import json

import pytest

JOB = """
    import json, torch, trainwatch_probe as probe
    tensors, exams = sys.modules["trainwatch_tensors"], sys.modules["trainwatch_exams"]
    sent, fired, found = [], {"steps": [], "passes": []}, {}
    probe.send = lambda topic, content: sent.append((topic, content))
    sys.modules["trainwatch_routine"]._monotonic = lambda: -1.0  # No step is woken by the clock.
    tensors.after_step.add(lambda _: fired["steps"].append(tensors.pace.step) or tensors.NEVER)
    tensors.before_backward.add(lambda _: fired["passes"].append(tensors.pace.passes) or tensors.NEVER)
    model = torch.nn.Linear(2, 1)
    first, second = (torch.optim.SGD(model.parameters(), 0.01) for _ in range(2))

    def step(optimizer, factor=1.0):
        loss = model(torch.ones(2) * factor).tanh().sum()
        optimizer.zero_grad(); loss.backward(); optimizer.step()
        return loss.item()

    def step_until_idle(optimizer):
        while True:
            loss = step(optimizer)
            pace = tensors.pace
            if pace.step > fired["steps"][-1] and pace.passes + 1 < tensors.before_backward.idle_until:
                return loss

    for _ in range(600):
        step(first)
    found["shares"] = [sum(number > 200 for number in numbers) / 400 for numbers in fired.values()]

    step_until_idle(first)
    found["steps of the first"] = tensors.pace.step
    step(second)
    found["steps by the exams"] = [(each.steps, each.last_step) for each in exams.trainees()]

    step_until_idle(second)
    follower = sys.modules["trainwatch_memory"].follower
    found["in training mode"] = [bool(follower.in_training_mode)]
    model.eval(); step(second); model.train()
    found["in training mode"].append(bool(follower.in_training_mode))

    found["last loss"], found["bad step"] = step_until_idle(second), tensors.pace.step + 1
    step(second, torch.nan)
    found["origin"] = next(content for topic, content in sent if topic == "nans" and "origin" in content)
    found["failures"] = [content for topic, content in sent if topic == "check_failures"]
    print(json.dumps(found))
"""


def test_idle_checks_miss_no_step_no_change_of_mode_and_no_bad_loss(lab):
    done = lab.complete(lab.quietly(lab.script(JOB)), text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["failures"] == []
    assert 0 < min(found["shares"]) <= max(found["shares"]) < 0.25
    steps = found["steps of the first"]
    assert found["steps by the exams"] == [[steps, steps], [1, steps]]
    assert found["in training mode"] == [True, False]
    assert (found["origin"]["step"], found["origin"]["last_loss"]) == (found["bad step"], found["last loss"])


@pytest.mark.slow
def test_batches_of_one_size_are_looked_at_less_often_until_they_vary(lab):
    job = """
        import torch
        sizes = sys.modules["trainwatch_batch_sizes"].BatchSizes()
        def look(rows):
            batch = torch.zeros(rows, 2)
            sizes.note([sys._getframe()])
            return list(sizes._largest.values())[0][2]
        fixed = [look(4) for _ in range(40)][-1]
        print(fixed, [look(rows) for rows in range(5, 25)][-1] - fixed)
    """
    fixed, varying = map(int, lab.complete(lab.quietly(lab.script(job)), text=True).stdout.split())
    assert 16 < fixed < 25
    assert varying > 16
