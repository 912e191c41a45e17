import os
import subprocess
import sys

import pytest

import halide_nb as hl
from tests.cost.scenes import MACHINE

SHOW = "from halide_nb.cost.machine import host_machine; print(host_machine())"


def test_the_machine_is_measured_once_and_again_if_its_file_is_damaged(tmp_path):
    def described():
        environment = os.environ | {"HALIDE_NB_CACHE_DIR": str(tmp_path), "HL_NUM_THREADS": "1"}
        return subprocess.check_output([sys.executable, "-c", SHOW], env=environment, text=True)

    first = described()
    assert "cores=1," in first
    assert "name='memory', bytes=inf" in first
    assert described() == first
    (file,) = tmp_path.glob("machine-*.json")
    file.write_text('{"cores": ')
    assert "cores=1," in described()
    assert "levels" in file.read_text()


def test_costs_are_for_the_targets_vectors_and_never_for_another_machine():
    baseline = hl.get_host_target().keeping([])
    narrowed = MACHINE.limited_to(baseline)

    assert (narrowed.vector_bytes, narrowed.flops) == (16, MACHINE.hertz * 16)
    with pytest.raises(hl.HalideError, match="this machine is"):
        MACHINE.limited_to(hl.Target("wasm-32-wasmrt"))
