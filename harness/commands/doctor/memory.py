"""Check that /dev/shm can hold the batches of a DataLoader's workers."""

from collections.abc import Iterator

from harness import words
from harness.commands.doctor.findings import DoctorFinding, Fix, Note, Problem
from harness.commands.doctor.trials import TORCH, Inspection

# 128 images of 3 x 224 x 224 floats.
_BATCH_BYTES = 128 * 3 * 224 * 224 * 4
# Two workers hold two such batches each, and the training loop holds up to two more.
LEAST_BYTES = 500 << 20


def check_shared_memory(env: Inspection) -> Iterator[DoctorFinding]:
    # An image has no /dev/shm of its own: each `docker run` decides its size.
    if env.is_image or not env.installation or not env.installation["shared_memory"]:
        return
    size, free = env.installation["shared_memory"]
    if free >= LEAST_BYTES:
        return
    message = (
        f"/dev/shm has {words.memory(free)} free, of {words.memory(size)}. That is too little "
        "shared memory for a DataLoader: each worker keeps two batches there, and 128 float images "
        f"of 224x224 take {words.memory(_BATCH_BYTES)}. A worker then dies of a bus error."
    )
    if TORCH in env.main.absent:
        yield Note("small-shm", f"{message} It matters once torch is installed.")
        return
    if size >= LEAST_BYTES:
        advice = "Delete the files in /dev/shm that ended jobs have left."
    else:
        advice = (
            "Start the container with `--shm-size=8g`. In Compose, that is shm_size, and in "
            "Kubernetes an emptyDir with medium Memory at /dev/shm. "
            "Until then, use `num_workers=0`."
        )
    yield Problem("small-shm", message, Fix(advice))
