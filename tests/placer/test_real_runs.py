"""The verdict, `fix` and `pin` on Keras models that TensorFlow really loads and calls."""

import json

import pytest

from tests.support import ROOT, run_python


def test_verdicts_hold_and_changed_models_compute_the_same(tf, tmp_path):
    done = run_python("-m", "tests.placer.real_runs", str(tmp_path), cwd=ROOT)
    assert done.returncode == 0, done.stderr.decode()
    for model, by_loader in json.loads((tmp_path / "outcomes.json").read_text()).items():
        for loader, outcomes in by_loader.items():
            for change, outcome in outcomes.items():
                assert bool(outcome["problems"]) == (outcome["numbers"] is None), (
                    model,
                    loader,
                    change,
                    outcome,
                )
            assert outcomes["job"]["numbers"] is None, (model, loader)
            expected = pytest.approx(outcomes["exported"]["numbers"], rel=1e-5)
            for change in ("pinned", "job mended", "index mended"):
                assert outcomes[change]["numbers"] == expected, (model, loader, change)
