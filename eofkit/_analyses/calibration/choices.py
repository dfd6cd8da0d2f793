"""The numbers of PCs and modes among which a calibration chooses."""

from dataclasses import dataclass
from typing import Any

from eofkit._analyses.calibration.search import ModeCounts
from eofkit._checks import choice, whole_number
from eofkit._errors import EofError, Option, counted

_COUNTS = (1, 2, 3, 4, 5, 6, 8)
_MOST_MODES = 5
_YEARS_PER_PC = 4


@dataclass(frozen=True)
class Candidates:
    """None stands for a count that is to be chosen."""

    is_cca: bool
    predictor_pcs: int | None
    target_pcs: int | None
    n_modes: int | None

    @staticmethod
    def parse(method: Any, n_pcs: Any, n_modes: Any) -> "Candidates":
        choice("method", method, ("cca", "pcr"))

        def count(name: str, value: Any) -> int | None:
            return None if isinstance(value, str) and value == "auto" else whole_number(name, value, 1)

        is_pair = isinstance(n_pcs, tuple | list)
        if is_pair and (len(n_pcs) != 2 or method == "pcr"):
            raise EofError(Option("n_pcs", n_pcs), " must be one count, or for CCA a pair: one for each field.")
        left, right = (count("n_pcs", each) for each in (n_pcs if is_pair else (n_pcs, n_pcs)))
        modes = count("n_modes", n_modes)
        if modes and method == "pcr":
            raise EofError(Option("n_modes"), " counts canonical modes, which PCR has not. Set ", Option("n_pcs"), ".")
        if modes and modes > min(left or modes, right or modes):
            raise EofError(Option("n_modes", modes), " is more than ", Option("n_pcs", n_pcs), " allows. Lower it.")
        return Candidates(method == "cca", left, right, modes)

    @property
    def most_pcs(self) -> int:
        return self.predictor_pcs or max(*_COUNTS, self.n_modes or 0)

    def listed(self, n_years: int, predictor_rank: int, n_cells: int) -> list[ModeCounts]:
        """From the simplest on, for a fold with so many training years. A series has one PC, whatever is asked."""

        most = max(min(n_years // _YEARS_PER_PC, int(0.75 * n_years - 3) // 2), self.n_modes or 1)
        tried = [min(each, most) for each in (*_COUNTS, self.most_pcs)]

        def counts(given: int | None, rank: int) -> list[int]:
            return sorted({min(each, rank) for each in ([given] if given else tried)})

        lefts = counts(self.predictor_pcs, predictor_rank)
        rights = counts(self.target_pcs, n_cells) if self.is_cca else [0]
        if (needed := max(lefts) + max(rights) + 3) > 0.75 * n_years or n_years < 6:
            raise EofError(
                f"One fold keeps only {counted(n_years, 'training year')}, too few for"
                f" {counted(needed - 3, 'PC')}. Lower ",
                Option("n_pcs"),
                " or ",
                Option("buffer"),
                ", or raise ",
                Option("folds"),
                ".",
            )
        if not self.is_cca:
            return [ModeCounts(each, 0, 0) for each in lefts]
        modes = [self.n_modes] if self.n_modes else range(1, _MOST_MODES + 1)
        found = [
            ModeCounts(left, right, count)
            for left in lefts
            for right in rights
            for count in modes
            if count <= min(left, right)
        ]
        if not found:
            raise EofError(
                Option("n_modes", self.n_modes),
                f" is more than the fields' rank, {min(predictor_rank, n_cells)}. Lower it.",
            )
        return found
