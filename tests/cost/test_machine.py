import os
import subprocess
import sys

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
