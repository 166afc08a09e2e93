"""What every search keeps track of, whether of an ordered list, a set, axes or commits."""

from harness.results.kinds import SearchOutcome
from harness.search.judges import Judge
from harness.search.notes import NoteKind, SearchNote
from harness.search.results import SearchKind
from harness.search.trials import Setup, SetupPair


class Search:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.tried: dict[str, Setup] = {}
        self.notes: list[SearchNote] = []

    def add(self, setup: Setup) -> Setup:
        """Count the setup as tried, and return it."""
        return self.tried.setdefault(setup.name, setup)

    def inconclusive(self, note: SearchNote) -> SearchOutcome:
        self.notes.append(note)
        return SearchOutcome.INCONCLUSIVE

    def why_no_change(self, pair: SetupPair) -> SearchNote | None:
        """Check the pair at which the search ended. Say why it shows no real change."""
        if self.judge.kind != SearchKind.TIME and not self.judge.differ(*pair):
            return SearchNote(NoteKind.PAIR_COUNTS_AS_SAME, first=pair[0].name, second=pair[1].name)
        return self.judge.why_unconfirmed(*pair)
