"""`status` on real jobs: one with a tqdm bar, one that hangs, and one on a terminal that `attach` cannot read."""

import json

from support import Terminal, settings, wait_until


def snapshot_once(lab, sign, what):
    def find():
        answer = lab.cli("status", "--format", "json", lab.run_folder).stdout
        watchers = json.loads(answer)["watchers"] if answer else []
        return next((now for now in watchers if sign(now)), None)

    return wait_until(find, what)


def test_status_knows_what_the_bar_and_the_optimizer_know_until_the_job_hangs(lab):
    job = """
    import threading, torch, tqdm
    model = torch.nn.Linear(40, 40)
    optimizer = torch.optim.SGD(model.parameters(), 0.0125)
    for step in tqdm.trange(100000):
        model(torch.randn(40)).square().mean().backward()
        optimizer.step(); optimizer.zero_grad(); time.sleep(0.02)
        if step == 20:
            print("val_acc 0.75"); torch.save(model.state_dict(), "step_20.pt")
        if os.path.exists("hang"):
            lock = threading.Lock(); lock.acquire(); lock.acquire()
    """
    lab.watch(lab.script(job), *settings("stall.at_start=5min"))
    now = snapshot_once(lab, lambda now: now["last_checkpoint"] and now["remaining_s"], "a checkpoint and a time left")
    assert (now["learning_rate"], now["validation"], now["last_checkpoint"]["step"]) == (0.0125, {"val_acc": 0.75}, 20)
    snapshot_once(lab, lambda now: now["total_steps"] == 100000, "the total")
    (lab.folder / "hang").touch()
    stalled = snapshot_once(lab, lambda now: now["open_incidents"], "the stall")
    assert (stalled["total_steps"], stalled["remaining_s"], stalled["is_working"]) == (100000, None, False)


def test_attach_says_that_it_cannot_read_a_terminal_and_that_the_job_is_at_work(lab):
    job = """
    def main():
        print("The job is ready")
        for step in range(10**9):
            sum(range(10**5)); time.sleep(0.01)
    main()
    """
    terminal = Terminal(lab, lab.script(job))
    terminal.expect("is ready")
    lab.attach(terminal.process.pid)
    lab.wait_for("cannot read the job's output, which goes to a terminal")
    snapshot_once(lab, lambda now: now["is_working"], "the job to be at work")
    text = lab.cli("status", lab.run_folder).stdout
    assert "Cannot read the job's output" in text
    assert "no progress" not in text
