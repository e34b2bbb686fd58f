"""Everything that scoring needs."""

from dataclasses import dataclass

from adfit.data.provenance import FeatureProvenance
from adfit.model.predictor import Predictor
from adfit.model.reference_set import ReferenceSet
from adfit.model.uncertainty import IntervalCalibration


@dataclass(frozen=True)
class Model:
    recipe: str
    predictor: Predictor
    calibration: IntervalCalibration
    reference_set: ReferenceSet
    provenance: FeatureProvenance
