"""The schema of model.json. A tensor's name in model.safetensors is its path of keys here.

The keys on the left are the file format. Changing one needs a new version of MODEL_FORMAT, and a migration.
"""

import math

import numpy as np
from torch import Tensor, nn

from adfeat.encoders.networks.soundnet import TAIL_KERNEL
from adfeat.schema import Document, FileFormat, Schema, define_list, define_mapping, define_optional, define_record
from adfeat.store.fingerprint import ENCODER_SET_SCHEMA
from adfeat.store.index_schema import READ_OPTIONS_SCHEMA
from adfit.data.columns import ColumnEncoder
from adfit.data.provenance import FeatureProvenance
from adfit.data.scale import TargetScale
from adfit.model.gaussian_process import GaussianProcessHead, KernelTerm
from adfit.model.kernels import KernelSpace
from adfit.model.layers import ColumnBranch, FrameBranch, SequenceBranch, VectorBranch
from adfit.model.model import Model
from adfit.model.network import Network, NetworkConfig
from adfit.model.novelty import NoveltyDetector
from adfit.model.predictive_mean import PredictiveMean
from adfit.model.predictor import Predictor
from adfit.model.reference_set import ReferenceSet
from adfit.model.uncertainty import IntervalCalibration


def _migrate_format_1(document: Document) -> Document:
    """Format 1 has no link and no drift term. It clips a score to [0, full_scale], unless that is NaN."""
    predictor = dict(document["predictor"])
    maximums = predictor.pop("full_scale").tolist()
    predictor["scales"] = [
        {
            "name": {1: "rate", 100: "percent"}.get(maximum, "linear"),
            "link": "identity",
            "low": None if math.isnan(maximum) else 0.0,
            "high": None if math.isnan(maximum) else maximum,
            "offset": 0.0,
            "softness": 0.0,
        }
        for maximum in maximums
    ]
    predictor["predictive_means"] = [{"error_std": 0.0, "shift": 0.0} for _ in maximums]
    predictor["columns"] = [column | {"logarithmic": column["name"] == "grp"} for column in predictor["columns"]]
    errors = document["errors"] | {"drift_width": np.zeros(len(maximums))}
    return document | {"predictor": predictor, "errors": errors}


MODEL_FORMAT = FileFormat(version=2, migrations={1: _migrate_format_1})

# For each layer or buffer: its stored name, and its attribute path. torch names the tensors within a layer.
_BRANCH_NAMES: dict[type[nn.Module], dict[str, str]] = {
    FrameBranch: {"linear": "projection.linear", "norm": "projection.norm"},
    SequenceBranch: {
        "0.conv": "tail.conv",
        "0.norm": "tail.norm",
        "1.linear": "projection.linear",
        "1.norm": "projection.norm",
    },
    VectorBranch: {"0.mean": "mean", "1.linear": "projection.linear", "1.norm": "projection.norm"},
    ColumnBranch: {"0": "hidden_layer", "3.linear": "projection.linear", "3.norm": "projection.norm"},
}
_ATTENTION_NAMES = {"first": "hidden_layer", "second": "output_layer"}


def _map_tensor_names(network: Network) -> dict[str, str]:
    """Return the stored name for each key of the network's state dict."""
    groups = [
        (f"branches.of_{stream}", f"branches.{stream}", _BRANCH_NAMES[type(branch)])
        for stream, branch in network.branches.items()
    ]
    groups += [
        ("alpha" if stream == "frames" else f"alpha_of_{stream}", f"alphas.{stream}", _ATTENTION_NAMES)
        for stream in network.alphas
    ]
    groups.append(("beta", "beta", _ATTENTION_NAMES))
    stored_paths = {"head": "head.1"}
    for stored_prefix, prefix, names in groups:
        stored_paths |= {f"{prefix}.{path}": f"{stored_prefix}.{stored_name}" for stored_name, path in names.items()}

    def get_stored_name(key: str) -> str:
        layer_path, _, tensor_name = key.rpartition(".")
        return stored_paths.get(key) or f"{stored_paths[layer_path]}.{tensor_name}"

    return {key: get_stored_name(key) for key in network.state_dict()}


def _dump_network(network: Network) -> Document:
    config = network.config
    state = network.state_dict()
    return {
        "settings": {
            "shapes": dict(config.shapes),
            "targets": config.target_count,
            "soundnet": config.tail_kernel_sizes.get("audio") == TAIL_KERNEL,
            "plain": config.disabled_attention,
        },
        "weights": {stored_name: state[key] for key, stored_name in _map_tensor_names(network).items()},
    }


def _load_network(stored: Document) -> Network:
    settings = stored["settings"]
    weights = stored["weights"]
    tail_weights = {stream: weights.get(f"branches.of_{stream}.0.conv.weight") for stream in settings["shapes"]}
    kernel_sizes = {stream: weight.shape[-1] for stream, weight in tail_weights.items() if weight is not None}
    network = Network(NetworkConfig(settings["shapes"], settings["targets"], kernel_sizes, settings["plain"]))
    network.load_state_dict({key: weights[stored_name] for key, stored_name in _map_tensor_names(network).items()})
    return network.eval()


def _dump_provenance(provenance: FeatureProvenance) -> Document:
    """The tensors of the first audio and frames streams have keys of their own. The last two keys are optional."""
    weights = dict(provenance.embedded_weights)
    black_frames = dict(provenance.black_frame_features)
    stored = {
        "encoders": ENCODER_SET_SCHEMA.dump(provenance.encoders),
        "options": READ_OPTIONS_SCHEMA.dump(provenance.read_options),
        "talents": provenance.talents,
        "synthetic": provenance.is_synthetic,
        "sound_trained_on": provenance.audio_pretraining_dataset,
        "soundnet": weights.pop("audio", None),
        "black": black_frames.pop("frames", None),
    }
    if weights:
        stored["other_weights"] = weights
    if black_frames:
        stored["other_black_frames"] = black_frames
    return stored


def _load_provenance(stored: Document) -> FeatureProvenance:
    def merge_tensors(first_stream: str, first_key: str, others_key: str) -> dict[str, Tensor]:
        first = {} if stored[first_key] is None else {first_stream: stored[first_key]}
        return first | stored.get(others_key, {})

    return FeatureProvenance(
        encoders=ENCODER_SET_SCHEMA.load(stored["encoders"]),
        read_options=READ_OPTIONS_SCHEMA.load(stored["options"]),
        talents={name: list(map(tuple, history)) for name, history in stored["talents"].items()},
        is_synthetic=stored["synthetic"],
        audio_pretraining_dataset=stored["sound_trained_on"],
        embedded_weights=merge_tensors("audio", "soundnet", "other_weights"),
        black_frame_features=merge_tensors("frames", "black", "other_black_frames"),
    )


def _define_bound(infinity: float) -> Schema:
    """JSON has no infinity, so an absent bound is null."""
    return Schema(
        lambda bound: None if bound == infinity else bound, lambda stored: infinity if stored is None else stored
    )


_SCALE = define_record(
    TargetScale,
    {
        "name": "name",
        "link": "link",
        "low": ("low", _define_bound(-math.inf)),
        "high": ("high", _define_bound(math.inf)),
        "offset": "offset",
        "softness": "softness",
    },
)
_PREDICTIVE_MEAN = define_record(PredictiveMean, {"error_std": "error_std", "shift": "shift"})
_COLUMN = define_record(
    ColumnEncoder,
    {
        "name": "name",
        "modality": "modality",
        "levels": "categories",
        "mean": "mean",
        "spread": "std",
        "low": "minimum",
        "high": "maximum",
        "logarithmic": "is_logarithmic",
    },
)
_KERNEL_SPACE = define_record(
    KernelSpace,
    {
        "modality": "stream",
        "mean": "mean",
        "axes": "components",
        "scale": "scale",
        "centres": "inducing_points",
        "weights": "centering_weights",
        "usual": "rbf_means",
    },
)
_KERNEL_TERM = define_record(
    KernelTerm, {"space": ("space", _KERNEL_SPACE), "slopes": "linear_weights", "bumps": "rbf_coefficients"}
)
_GAUSSIAN_PROCESS = define_record(GaussianProcessHead, {"terms": ("terms", define_mapping(_KERNEL_TERM))})
_PREDICTOR = define_record(
    Predictor,
    {
        "targets": "targets",
        "streams": "streams",
        "columns": ("columns", define_list(_COLUMN)),
        "mean": "target_mean",
        "spread": "target_std",
        "scales": ("scales", define_list(_SCALE)),
        "predictive_means": ("predictive_means", define_list(_PREDICTIVE_MEAN)),
        "networks": ("networks", define_list(Schema(_dump_network, _load_network))),
        "head": ("gaussian_process", define_optional(_GAUSSIAN_PROCESS)),
        "share": "network_weight",
    },
)
_CALIBRATION = define_record(
    IntervalCalibration,
    {
        "width": "half_width",
        "deviation": "rmse",
        "correlation": "campaign_correlation",
        "shifts": "missing_input_covariance",
        "drift_width": "drift_half_width",
    },
)
_NOVELTY_DETECTOR = define_record(
    NoveltyDetector,
    {
        "mean": "mean",
        "scale": "scale",
        "axes": "components",
        "signatures": "embeddings",
        "farthest": "distance_threshold",
    },
)
_REFERENCE_SET = define_record(
    ReferenceSet,
    {
        "ids": "ids",
        "categories": "categories",
        "results": "labels",
        "likeness": ("novelty_detectors", define_mapping(_NOVELTY_DETECTOR)),
    },
)
MODEL_SCHEMA = define_record(
    Model,
    {
        "recipe": "recipe",
        "predictor": ("predictor", _PREDICTOR),
        "errors": ("calibration", _CALIBRATION),
        "norms": ("reference_set", _REFERENCE_SET),
        "origin": ("provenance", Schema(_dump_provenance, _load_provenance)),
    },
)
