"""The LLVM module of a kernel: which device it is for, and the math functions that it calls."""

from halide_nb.codegen.machine import header_of
from halide_nb.codegen.module import NumberedModule
from halide_nb.codegen.triples import Machine
from halide_nb.target import Target, TargetFeature

# The oldest version of PTX that has each compute capability, and so suits the most drivers.
# Warp shuffles need 6.0.
_PTX_VERSIONS = {30: 60, 32: 60, 35: 60, 50: 60, 61: 60, 70: 60, 75: 63, 80: 70, 86: 71}
_DEFAULT_CAPABILITY = 50


def capability_of(target: Target) -> int:
    """Ten times the compute capability that a device must have. As in Halide, the lowest named."""
    named = (n for n in _PTX_VERSIONS if target.has_feature(TargetFeature(f"cuda_capability_{n}")))
    return next(named, _DEFAULT_CAPABILITY)


class KernelModule(NumberedModule):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        capability = capability_of(target)
        version = f"+ptx{_PTX_VERSIONS[capability]}"
        self.device = Machine("nvptx64-nvidia-cuda", f"sm_{capability}", version, "", "default")
        self.called: dict[str, None] = {}

    def declare(self, name: str, result: str, parameters: str) -> str:
        """Nothing is linked with a kernel, so the module must go on to define it."""
        self.called[name] = None
        return f"@halide_{name}"

    def _header(self) -> str:
        return header_of(self.device)
