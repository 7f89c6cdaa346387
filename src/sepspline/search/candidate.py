"""A run's best checkpoint, as it enters the stack."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sepspline.features import Feature
from sepspline.search.validation import Evaluation, ValidationSet
from sepspline.solvers.protocol import FoldEnsemble, SolverConfig


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    config: SolverConfig
    ensemble: FoldEnsemble
    evaluation: Evaluation
    _projections: dict[int, Candidate] = field(default_factory=dict, init=False, repr=False)

    def project_onto(self, features: Sequence[Feature], validation: ValidationSet) -> Candidate:
        """The closest candidate on the bases of `features`, evaluated again."""
        if features is self.ensemble.features:
            return self
        if id(features) not in self._projections:
            ensemble = self.ensemble.project_onto(features)
            (evaluation,) = validation.evaluate_ensembles([ensemble])
            self._projections[id(features)] = replace(
                self, ensemble=ensemble, evaluation=evaluation
            )
        return self._projections[id(features)]
