"""The choice of device, precision and decoder."""

from dataclasses import dataclass

from adfeat.errors import EncoderError, require_extra

DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "fp32", "bf16", "int8")
DECODERS = ("auto", "pyav", "nvdec", "decord")


@dataclass(frozen=True)
class Hardware:
    """How features are computed. Only int8 changes their fingerprint.

    Args:
        device: "auto" (a GPU if one works), "cpu" or "cuda".
        precision: "fp32", "bf16", "int8" for ResNet-50 on an x86 CPU, or "auto": int8 if the cache or the model has it,
            and otherwise the fastest floating-point type.
        decoder: "auto" (software, and NVDEC on a GPU), "pyav", "nvdec" or "decord".

    Example:
        >>> adfeat.extract("ads.csv", hardware=adfeat.Hardware(device="cpu", precision="fp32"))
    """

    device: str = "auto"
    precision: str = "auto"
    decoder: str = "auto"

    def __post_init__(self) -> None:
        for name, choices in (("device", DEVICES), ("precision", PRECISIONS), ("decoder", DECODERS)):
            if getattr(self, name) not in choices:
                raise EncoderError(f'no {name} "{getattr(self, name)}". There are: {", ".join(choices)}.')
        if self.device == "cuda" and self.precision == "int8":
            raise EncoderError("--precision int8 is for CPUs. On a GPU, use --precision auto.")
        if self.decoder == "decord":
            require_extra("decord", "decord")
