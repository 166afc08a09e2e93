"""What every search keeps track of, whether it searches versions or axes."""

from harness.commands.searches.results import FORMAT, SearchResult
from harness.results.kinds import SearchOutcome
from harness.search.judges import Judge
from harness.search.results import Change, SearchKind
from harness.search.trials import Setup, SetupPair


class Search:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.tried: dict[str, Setup] = {}
        self.notes: list[str] = []

    def add(self, setup: Setup) -> Setup:
        """Count the setup as tried, and return it."""
        return self.tried.setdefault(setup.name, setup)

    def inconclusive(self, note: str) -> SearchOutcome:
        self.notes.append(note)
        return SearchOutcome.INCONCLUSIVE

    def why_no_change(self, pair: SetupPair) -> str | None:
        """Check the pair at which the search ended. Say why it shows no real change."""
        if self.judge.kind != SearchKind.TIME and not self.judge.differ(*pair):
            return (
                f"The ends differ, but by small steps: {pair[0].name} and {pair[1].name}, where "
                "the search ended, count as the same."
            )
        return self.judge.why_unconfirmed(*pair)

    def result(self, outcome: SearchOutcome, changes: list[Change], command: str) -> SearchResult:
        trials = self.judge.trials
        return {
            "format": FORMAT,
            "outcome": outcome,
            "changes": changes,
            "on": self.judge.kind,
            "case": self.judge.case.id,
            "engine": trials.builder.engine.name,
            "environments": trials.environments,
            "resumed": trials.resumed,
            "notes": self.notes,
            "command": command,
        }
