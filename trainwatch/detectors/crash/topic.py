"""Says which resource a crash seems to be about, so that the crash can be tied to an earlier incident."""

from trainwatch.detectors.crash import evidence, last_output
from trainwatch.detectors.crash.cause import diagnose
from trainwatch.detectors.crash.errors import is_abort_message, root_error
from trainwatch.detectors.crash.first_failure import Crash
from trainwatch.ecosystem.errors import topic_of
from trainwatch.ecosystem.tags import ErrorTopic
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.kinds import CrashCause


def crash_topic(history: History, crash: Crash) -> ErrorTopic | None:
    """Returns the topic of the job's own error text, or else that of the signal that ended the job."""
    diagnosis = diagnose(history, crash)
    if topic := topic_of("\n".join(_error_texts(history, crash, diagnosis.cause))):
        return topic
    signal = diagnosis.signal
    if diagnosis.cause == "unknown" and crash.status and crash.status < 0:
        signal = -crash.status
    # An abort message gives the reason for its signal, which therefore suggests nothing more.
    if signal and not is_abort_message(crash.failure):
        return topic_of(words.signal_name(signal))
    return None


def _error_texts(history: History, crash: Crash, cause: CrashCause) -> list[str]:
    """Returns the messages of the first failure, or the last output if there is none. Lines of source are left out."""
    texts = [last_output.error_message(history, crash, cause) or ""]
    if crash.failure:
        root = root_error(crash.failure)
        texts += [crash.failure.error, root.error, evidence.continuation(root)]
        if root.origin:
            texts.append(root.origin.error)
    elif not crash.silent_rank:
        texts += last_output.final_lines(history, crash, cause)
    return texts
