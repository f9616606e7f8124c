"""The probe runs none of the job's code, neither by reading an attribute nor by an import."""

JOB = """
    import torch

    class Optimizer(torch.optim.SGD):
        def __getattribute__(self, name):
            if "/probe/trainwatch_" in sys._getframe(1).f_code.co_filename:
                print("the probe asked for", name)
            return super().__getattribute__(name)

    model = torch.nn.Linear(2, 1)
    optimizer = Optimizer(model.parameters(), torch.tensor(0.01))
    for batch in torch.utils.data.DataLoader(torch.ones(40, 2), batch_size=2):
        optimizer.zero_grad(); model(batch).sum().backward(); optimizer.step()
    print("trained")
"""


def test_the_jobs_optimizer_and_its_module_with_a_standard_name_are_left_alone(lab):
    (lab.folder / "resource.py").write_text("print('resource.py was imported')")
    done = lab.complete(lab.watching(lab.script(JOB)), text=True)
    assert (done.returncode, done.stdout) == (0, "trained\n")
    assert "does not work" not in done.stderr
