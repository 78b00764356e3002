import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch

import monai_climat
from monai_climat.apps.bundles import packaged_bundle
from tests.platform.trained import RUNS, table_of


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_two_processes_train_the_same_weights_and_score_each_case_once(tmp_path):
    name = "knee_oa"
    table = pd.read_csv(table_of(name))[:-1]
    table["image"] = f"{table_of(name).parent}/" + table["image"]
    table.to_csv(tmp_path / "cohort.csv", index=False)
    settings = RUNS[name][2] | {"cohort": tmp_path / "cohort.csv", "output_dir": tmp_path / "run", "batch_size": 7}
    options = [str(word) for key, value in settings.items() for word in (f"--{key}", value)]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    script = [f"--master_port={free_port()}", str(Path(__file__).with_name("two_processes.py"))]
    command = ["run", "training", "--config_file", str(packaged_bundle(name) / "configs/train.yaml"), *options]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*torchrun, *script, *command], capture_output=True, text=True, env=environment, timeout=400)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("summary.html") == 1

    first, second = (torch.load(tmp_path / f"rank{rank}.pt", weights_only=True) for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert first[0]["loss.log_variance"].any()
    written = pd.read_csv(tmp_path / "run/predictions.csv")
    tested = pd.read_csv(tmp_path / "run/split.csv").query("split == 'test'")["subject"]
    alone = monai_climat.load(tmp_path / "run", device="cpu").predict(table[table["subject"].isin(tested)])
    # A forecast from a carried grade is not scored.
    alone = alone[~alone["grade_known"] | alone["current"].notna()].reset_index(drop=True)
    columns = [column for column in alone if column.startswith("p_")]
    pd.testing.assert_frame_equal(written[columns], alone[columns], atol=1e-5, check_dtype=False)
    assert json.loads((tmp_path / "run/run.json").read_text())["finished"]
