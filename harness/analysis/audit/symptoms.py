"""Say what an audit saw, and what it could not check."""

from harness import words
from harness.probe.protocol.audit import Audited, AuditGap, Evidence

UNCHECKED: dict[AuditGap, str] = {
    "samples": "Whether an epoch has each sample once is not settled. Give a longer --budget.",
    "split": "Nothing shows yet that its workers split the stream between them.",
    "epochs": "It serves only one epoch, so epochs were not compared.",
    "ranks": "It is a bare dataset, so nothing says how ranks would share it.",
    "draws": "Its dataset runs out if a sample is read twice, so its draws were not compared.",
    "memory": "Whether its memory grows is not settled. Mend any error, or give a longer --budget.",
}


def symptom(evidence: Evidence, audited: Audited) -> str:
    figures = {name: f"{value:,.0f}" for name, value in evidence["figures"].items()}
    between = evidence["between"]
    setting = words.count(audited["workers"], "worker")
    if between == "ranks":
        setting = words.count(audited["ranks"], "rank")
    match evidence["kind"]:
        case "repeated-samples":
            repeated, read = figures["repeated"], figures["read"]
            return f"With {setting}, {repeated} of {read} samples are repeats."
        case "lost-samples":
            return f"With {setting}, {figures['lost']} of {figures['expected']} samples never come."
        case "epoch-length" if between == "epochs":
            delivered, expected = figures["delivered"], figures["expected"]
            return f"The second epoch has {delivered} samples, and the first has {expected}."
        case "epoch-length":
            delivered, expected = figures["delivered"], figures["expected"]
            return f"With {setting}, an epoch gave {delivered} samples, and not {expected}."
        case "wrong-samples":
            example = f", as sample {figures['sample']} does" if "sample" in figures else ""
            wrong = f"{figures['wrong']} of {figures['compared']} samples"
            return f"With {setting}, {wrong} differ from what one process reads{example}."
        case "repeated-draws" if between == "epochs":
            return "Each epoch repeats the random augmentations of the one before."
        case "repeated-draws":
            return f"The {setting} draw the same random augmentations."
        case "repeated-order":
            return f"The shuffled order was the same in {figures['epochs']} epochs."
        case "uneven-ranks":
            steps = f"{figures['fewest']} steps and another {figures['most']}"
            return f"One rank takes {steps}, which hangs DDP at the end of the epoch."
        case "memory-growth":
            return _growth(evidence)
        case "error":
            return _error(evidence)


def _growth(evidence: Evidence) -> str:
    figures = {name: round(value) for name, value in evidence["figures"].items()}
    workers = figures["workers"]
    who = "Each worker" if workers else "The main process"
    if evidence.get("cause") == "leak":
        sentence = f"{who} keeps {figures['sample_bytes']:,} bytes for every sample."
    else:
        sentence = f"{who} copies {words.memory(figures['copied_bytes'])} from the main process."
    if "end_bytes" not in figures:
        return sentence
    start, end = figures["start_bytes"], figures["end_bytes"]
    total = f", or {words.memory(workers * end)} for all {workers}" if workers > 1 else ""
    growth = f"from {words.mebibytes(start)} to {words.memory(end)}"
    return f"{sentence} Expect it to grow {growth} by the end of an epoch{total}."


def _error(evidence: Evidence) -> str:
    detail = evidence.get("detail", "").rstrip(".")
    if not (replay := evidence.get("replay")):
        return f"The loader fails: {detail}."
    sample = f"Sample {replay['sample']}"
    if "steps" in replay:
        sample = f"The stream, near its sample {replay['sample']},"
    raised, read = evidence["figures"]["raised"], evidence["figures"]["read"]
    others = ""
    if raised > 1 and "steps" not in replay:
        others = f" That happened {raised:,.0f} times in {read:,.0f} samples."
    return f"{sample} raises with seed {replay['seed']}: {detail}.{others}"
