"""Turn the evidence of an audit into the findings that users read."""

import re
from typing import NamedTuple, TypedDict

from harness.analysis.audit import fixes
from harness.analysis.audit.symptoms import UNCHECKED, symptom
from harness.probe.protocol.audit import Audited, Evidence, FindingKind


class LoaderFinding(TypedDict):
    #: What is wrong.
    kind: FindingKind
    #: What was seen and, where it is known, the cause.
    message: str
    #: What to change: a sentence, and then any code, with each of its lines indented by 4 spaces.
    fix: str


class _Explanation(NamedTuple):
    cause: str
    fix: str


def describe_audit(audited: Audited) -> list[LoaderFinding]:
    return [describe_evidence(evidence, audited) for evidence in audited["evidence"]]


def describe_evidence(evidence: Evidence, audited: Audited) -> LoaderFinding:
    cause, fix = _by_cause(evidence) or _Explanation("", _by_kind(evidence).text())
    message = f"{symptom(evidence, audited)} {cause}".strip()
    return {"kind": evidence["kind"], "message": message, "fix": fix}


def describe_unchecked(audited: Audited) -> list[str]:
    return [UNCHECKED[name] for name in dict.fromkeys(audited["unchecked"])]


# The causes whose sentence and fix are always the same.
_PLAIN_CAUSES = {
    "no-nodesplitter": ("Each rank reads all the shards.", fixes.WEBDATASET_SPLITTERS),
    "hugging-face-stream": ("Each rank reads the whole stream.", fixes.HUGGING_FACE_RANKS),
    "no-distributed-sampler": ("Each rank reads all the indices.", fixes.DISTRIBUTED_SAMPLER),
    "ignored-index": ("__getitem__ follows a cursor, and not its index.", fixes.USE_THE_INDEX),
    "with-epoch": ("with_epoch() counts in each worker.", fixes.WITH_EPOCH),
    "too-few-shards": ("There are too few shards for all to get one.", fixes.TOO_FEW_SHARDS),
    "used-up": ("The first epoch uses up an iterator.", fixes.NEW_ITERATOR),
    "fixed-worker-seed": ("worker_init_fn sets a seed that repeats.", fixes.SEED_WORKERS),
    "same-rank-seed": ("All ranks have the same seed.", fixes.SEED_RANKS),
    "frozen-draws": ("Each image is seeded by its index, or is cached.", fixes.DRAW_ANEW),
    "reused-buffer": ("A worker overwrites a tensor after it has sent it.", fixes.NEW_TENSORS),
    "no-set-epoch": ("The training loop never calls set_epoch().", fixes.SET_EPOCH),
    "persistent-workers": (
        "set_epoch() does not reach persistent workers.",
        fixes.NO_PERSISTENT_WORKERS,
    ),
    "restarted-workers": ("Workers forget what they counted or drew.", fixes.SHUFFLE_BY_EPOCH),
}


def _by_cause(evidence: Evidence) -> _Explanation | None:
    cause, detail = evidence.get("cause", ""), evidence.get("detail", "")
    # These are webdataset's words. It raises, where other streams leave a worker idle.
    if evidence["kind"] == "error" and "fewer shards than workers" in detail:
        cause = "too-few-shards"
    if cause in _PLAIN_CAUSES:
        sentence, remedy = _PLAIN_CAUSES[cause]
        return _Explanation(sentence, remedy.text())
    match cause:
        case "stream-not-split" if evidence["between"] == "ranks":
            return _Explanation("Each rank reads the whole stream.", fixes.SPLIT_BY_RANK.text())
        case "stream-not-split":
            return _Explanation("Each worker reads the whole stream.", fixes.SPLIT_BY_WORKER.text())
        case "albumentations":
            # The path may lead to one of its transforms.
            compose = re.sub(r"(\.transforms\[\d+\])*$", "", detail)
            sentence = f"Each worker gets a copy of albumentations' generators, in {compose}."
            return _Explanation(sentence, fixes.SEED_ALBUMENTATIONS.text(compose))
        case "copied-generator":
            remedy = fixes.SEED_GENERATOR.get(evidence.get("object_class", ""), fixes.CALL_SEED)
            sentence = f"Each worker gets a copy of the generator {detail}."
            return _Explanation(sentence, remedy.text(detail))
        case "fixed-seed":
            sentence = f"The seed of {detail or 'its generator'} is always the same."
            return _Explanation(sentence, _by_kind(evidence).text())
        case "shared-file":
            is_hdf5 = evidence.get("object_class", "").startswith("h5py")
            remedy = fixes.SHARE_NOTHING if is_hdf5 else fixes.OPEN_IN_WORKER
            sentence = f"The workers share one position in the open file {detail}."
            return _Explanation(sentence, remedy.text(detail))
        case "copy-on-write":
            sentence = "Reading a Python object changes its reference count, and so copies it."
            return _Explanation(sentence, fixes.PACK_THE_INDEX.text())
        case "leak":
            return _of_leak(detail, evidence.get("object_class", ""))
    return None


def _of_leak(name: str, container: str) -> _Explanation:
    if not container:
        return _Explanation("", fixes.FIND_THE_LEAK.text())
    sentence = f"The {container} {name} grows." if name else f"A {container} grows."
    if container in ("list", "deque"):
        # The name is that of a module or a class, and then that of its variable.
        variable = name.rpartition(".")[2] or "items"
        return _Explanation(sentence, fixes.LIMIT_A_LIST.text(variable))
    return _Explanation(sentence, fixes.LIMIT_A_CACHE.text())


def _by_kind(evidence: Evidence) -> fixes.Remedy:
    """Return the usual fix, where the cause says no more."""
    is_in_ranks = evidence["between"] == "ranks"
    has_fixed_seed = evidence.get("cause") == "fixed-seed"
    match evidence["kind"]:
        case "repeated-draws" if is_in_ranks:
            return fixes.SEED_RANKS
        case "repeated-draws":
            return fixes.SEED_WORKERS
        case "repeated-samples" if has_fixed_seed:
            return fixes.SEED_RANKS if is_in_ranks else fixes.SEED_WORKERS
        case "repeated-samples" | "lost-samples" | "epoch-length":
            return fixes.SPLIT_BY_RANK if is_in_ranks else fixes.SPLIT_BY_WORKER
        case "repeated-order":
            return fixes.SHUFFLE_BY_EPOCH
        case "uneven-ranks":
            return fixes.EQUAL_RANKS
        case "wrong-samples":
            return fixes.SHARE_NOTHING
        case "memory-growth":
            return fixes.FIND_THE_LEAK
        case "error":
            return fixes.REPLAY if "replay" in evidence else fixes.RUN_ALONE
