"""Threads that wait for nobody: they compute, go round in a loop, or sleep."""

from collections.abc import Callable

from msgspec.structs import replace

from trainwatch.detectors.stall import deaths
from trainwatch.detectors.stall.motion import moving_locals
from trainwatch.detectors.stall.suspect import POLLS, Blame, Diagnosis, Suspect, idle, not_idle
from trainwatch.detectors.stall.wait_graph import WaitGraph, in_cycle
from trainwatch.ecosystem.frames import line_has_tag
from trainwatch.ecosystem.tags import LineTag
from trainwatch.history.step_frames import Patience
from trainwatch.model import words
from trainwatch.model.stacks import Frame, Loop
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_users, users_depth

# A loop that naps this long at a time waits for something. Shorter naps may pace real work.
LONG_NAP_S = 0.3
LEAST_CPU_SHARE = 0.01


def computes(suspect: Suspect, share: float = 0.3) -> bool:
    """Whether the threads of its process together use more than that share of a core."""
    return suspect.cpu_share > share


def running(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    if suspect.motion.loop and suspect.motion.loop.watches:  # as in `while child.poll() is None: pass`
        others = [*graph.own_threads(suspect), *graph.mains(graph.helpers(suspect.process), suspect)]
        awaited = [each for each in others if not (each.is_monitor or in_cycle(suspect, each))]
        if diagnoses := not_idle(graph.follow(awaited)):
            return diagnoses
    if suspect.motion.loop:
        return _busy_loop(graph, suspect, suspect.motion.loop)
    innermost = suspect.frames[-1]
    # py-spy shows no variables at module level, so every turn of such a loop looks like the same call.
    if innermost.name == "<module>" and innermost.loops:
        is_step_loop = graph.history.step_frames.includes([innermost], inner_loops=1)
        if not (is_step_loop and graph.history.progress.shows_steps_in_time):
            stays = all(_lines(each.frames) == _lines(suspect.frames) for each in suspect.motion.samples)
            return unreadable(suspect, stays_on_one_line=stays)
    if line_has_tag(innermost.text, LineTag.GPU_SYNC):
        return unknown(suspect)
    if not computes(suspect, LEAST_CPU_SHARE):
        return _gets_no_cpu(suspect)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "native_call", "has been in one call into compiled code for {for}")
    samples = _samples(suspect, lambda frames: _lines(frames) == _lines(suspect.frames))
    diagnosis.why = [f"It computes ({_cpu(suspect)}) and is not deadlocked: the same call in {samples}."]
    diagnosis.advice = ["Check the sizes that go into this call, such as a kernel or a sequence far longer than usual."]
    if not graph.is_in_every_step(suspect):
        diagnosis.patience, diagnosis.confidence = Patience.NEW_WORK, "medium"
    return [diagnosis]


def dozing(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    if not suspect.frames:
        return unreadable(suspect)
    others = [*graph.own_threads(suspect), *graph.mains(graph.helpers(suspect.process), suspect)]
    others = [each for each in others if not in_cycle(suspect, each)]
    graph.credit(others)
    loop, depth = suspect.motion.loop, suspect.motion.depth
    if loop is None:
        depth = users_depth(suspect.frames) or 0
        loop = next((each for each in suspect.frames[depth].loops[-1:] if each.open_ended), None)
    if loop is None:
        return _sleeps(suspect)
    if loop.watches:
        if diagnoses := not_idle(graph.follow(each for each in others if not each.motion.dozing or len(others) == 1)):
            return diagnoses
        if suspect.waiter and suspect.uses("get"):
            return idle(suspect)
    if not others and (diagnosis := deaths.behind_flag(graph, suspect, loop)):
        return [diagnosis]
    return _polling(graph, suspect, loop, depth)


def retries_unseen(suspect: Suspect) -> list[Diagnosis]:
    """The loop is in compiled code, in a coroutine, or a recursion."""
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "polling", POLLS, confidence="medium")
    diagnosis.why, diagnosis.patience = (
        ["It wakes again and again inside this call, and gets no further."],
        Patience.NEW_WORK,
    )
    diagnosis.advice = ["Check what the call waits for, such as a locked database or a missing file."]
    return [diagnosis]


def unreadable(suspect: Suspect, stays_on_one_line: bool = False) -> list[Diagnosis]:
    doing = f"computes ({_cpu(suspect)})" if computes(suspect, 0.05) else "uses little CPU"
    notice = f"{suspect.name} {doing}, and nothing shows whether it gets further. That is no evidence of a stall"
    is_blind = suspect.process.info.python and not suspect.frames
    return [Diagnosis(Blame.UNREADABLE, suspect, notice=notice, may_be_stuck=is_blind or stays_on_one_line)]


def unknown(suspect: Suspect) -> list[Diagnosis]:
    wait = suspect.wait
    diagnosis = Diagnosis(Blame.UNCLEAR, suspect, confidence="low")
    diagnosis.subject, diagnosis.what = "the job", "has made no progress for {for}"
    in_kernel = f" (in the kernel: {wait.wchan or wait.call})" if wait else ""
    doing = f"runs ({_cpu(suspect)})" if suspect.runs else "is asleep"
    diagnosis.why = [f"{sentence(suspect.name)} {doing}{suspect.at}{in_kernel}, and what it waits for cannot be seen."]
    diagnosis.advice = [f"Its native stack may say more: `py-spy dump --native --pid {suspect.process.pid}`."]
    if not suspect.process.info.python:
        diagnosis.advice = [
            f"Its stacks may say more: `gdb -p {suspect.process.pid} -batch -ex 'thread apply all bt'`."
        ]
    if not (wait and wait.call in ("futex", "poll", "other") and not (wait.timed and suspect.frames)):
        diagnosis.patience = Patience.NEW_WORK
    return [diagnosis]


def _gets_no_cpu(suspect: Suspect) -> list[Diagnosis]:
    (diagnosis,) = unknown(suspect)
    diagnosis.why = [f"{sentence(suspect.name)} is ready to run{suspect.at}, but has had next to no CPU time."]
    diagnosis.advice = ["Check what else runs on its cores, and the job's CPU quota."]
    return [diagnosis]


def _busy_loop(graph: WaitGraph, suspect: Suspect, loop: Loop) -> list[Diagnosis]:
    motion = suspect.motion
    frame, moving = suspect.frames[motion.depth], moving_locals(motion.samples, motion.depth)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "busy_loop", "has been in one loop for {for}")
    diagnosis.place = _at_header(frame, loop)
    diagnosis.why = [f"{_cpu(suspect)} and the same loop in {_samples_in_loop(suspect, frame, loop)}."]
    lines_seen = [loop.header, *(each.frames[motion.depth].text for each in motion.samples)]
    diagnosis.ends_by_itself = loop.watches or any(line_has_tag(line, LineTag.CHECKS_FILE) for line in lines_seen)
    if changing := sorted(moving & {*frame.numbers, *frame.texts})[:5]:
        diagnosis.why[0] += f" It goes round ({', '.join(changing)} changing) but does not get out."
    diagnosis.advice = ["Check that the loop's condition can be met with these values, and limit its turns."]
    if not loop.has_exit:
        diagnosis.advice = ["This loop has no way out but an exception: give it a condition or a break."]
    inner_loops = len(frame.loops) - frame.loops.index(loop)
    in_every_step = graph.history.step_frames.includes(suspect.frames[: motion.depth + 1], inner_loops)
    in_every_step |= suspect.waiter is not None and graph.is_in_every_step(suspect.waiter)
    # A search or a simulation that no step runs may be long, and still end.
    if (moving or (frame.name == "<module>" and loop.changes)) and loop.has_exit and not in_every_step:
        diagnosis.patience, diagnosis.confidence = Patience.NEW_WORK, "medium"
    return [diagnosis]


def _polling(graph: WaitGraph, suspect: Suspect, loop: Loop, depth: int) -> list[Diagnosis]:
    frame, samples = suspect.frames[depth], suspect.motion.samples
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "polling", POLLS, patience=Patience.NEW_WORK)
    diagnosis.place = _at_header(frame, loop) if is_users(frame.file) else None
    diagnosis.is_in_one_sleep = suspect.is_in_one_sleep
    diagnosis.why = [f"It is in the loop `{loop.header}`, mostly asleep, in {_samples_in_loop(suspect, frame, loop)}."]
    diagnosis.advice = ["Check what the loop waits for, such as a stale lock file or a server, and give it a deadline."]
    nap_s = max((each.thread.wait.timeout_s or 0.0 for each in samples if each.thread.wait), default=0.0)
    handles_data = moving_locals(samples, depth) - set(frame.numbers)
    if loop.bounded or (handles_data and not loop.retries and nap_s < LONG_NAP_S):
        diagnosis.confidence = "medium"
    return [diagnosis]


def _sleeps(suspect: Suspect) -> list[Diagnosis]:
    """It is asleep, in no loop that can be seen."""
    samples = suspect.motion.samples
    if (samples[-1].thread.wakeups or 0) - (samples[0].thread.wakeups or 0) > 1:
        # The variables of a loop at module level cannot be seen, so it may well get further.
        hidden = any(
            each.code is None or (each.name == "<module>" and each.loops)
            for each in suspect.frames
            if is_users(each.file)
        )
        return unreadable(suspect) if hidden else retries_unseen(suspect)
    return [Diagnosis(Blame.GUILTY, suspect, patience=Patience.NEW_WORK, confidence="medium", is_in_one_sleep=True)]


def as_asked_for(diagnosis: Diagnosis) -> Diagnosis:
    """A sleep that the job has asked for is no stall, however long it is."""
    if not (diagnosis.is_in_one_sleep and diagnosis.may_end):
        return diagnosis
    suspect = diagnosis.suspect
    left_s = suspect.wait.timeout_s if suspect.wait else None
    notice = f"{suspect.name} is in one sleep{suspect.at}" + (
        f", with up to {words.duration(left_s)} to go" if left_s else ""
    )
    return Diagnosis(Blame.UNREADABLE, suspect, notice=notice, may_be_stuck=True)


def _at_header(frame: Frame, loop: Loop) -> Frame:
    return replace(frame, line=loop.first, code=frame.code and replace(frame.code, text=loop.header))


def _cpu(suspect: Suspect) -> str:
    return f"{suspect.cpu_share:.0%} CPU" if suspect.cpu_share >= LEAST_CPU_SHARE else "under 1% CPU"


def _samples_in_loop(suspect: Suspect, frame: Frame, loop: Loop) -> str:
    return _samples(suspect, lambda frames: any(each.file == frame.file and loop in each.loops for each in frames))


def _samples(suspect: Suspect, agrees: Callable[[tuple[Frame, ...]], bool]) -> str:
    """Counts among all the stack dumps of this thread that are kept since the last step, failed ones too."""
    samples = suspect.thread_history.samples
    return f"{sum(agrees(each.frames) for each in samples)} of {len(samples)} samples"


def _lines(frames: tuple[Frame, ...]) -> list[tuple[str, int]]:
    return [(each.file, each.line) for each in frames]
