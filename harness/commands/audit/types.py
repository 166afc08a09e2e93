"""What `audit` answers."""

from typing import TypedDict

from harness.analysis.audit.findings import LoaderFinding


class AuditDocument(TypedDict):
    #: The loader, as `FILE:NAME` or as its command.
    loader: str
    #: The cell that it ran in.
    cell: str
    #: What is wrong with the loader.
    findings: list[LoaderFinding]
    #: How many different samples were read.
    samples: int
    #: How many samples an epoch has. It is null if no end was seen.
    epoch_samples: int | None
    #: Whether every sample was read.
    complete: bool
    #: The workers in each rank.
    workers: int
    #: The number of ranks.
    ranks: int
    #: The number of epochs that were compared.
    epochs: int
    #: What could not be checked, as sentences for people.
    unchecked: list[str]
    #: Further sentences for people.
    notes: list[str]
