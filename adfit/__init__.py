"""Stage two: models from cached features, and answers from models."""

from adfeat.lazy import exports

__getattr__, __dir__ = exports(
    {
        "adfit.training.run": ["train", "evaluate"],
        "adfit.training.ablation": ["ablate"],
        "adfit.scoring.run": ["predict", "compare", "explain"],
        "adfit.surveys.entry": ["survey"],
        "adfit.web.app": ["serve"],
        "adfit.options": ["Recipe", "Selection"],
    }
)
