"""Choosing and using a GPU, with the CPU's kernels standing in for CUDA's."""

import functools
import multiprocessing
import os
import pickle
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from cuda_kernels import KERNELS, nodes_without_a_kernel
from measures import psnr
from vble_rt import Restorer
from vble_rt.autodiff.graph import apply, placeholder, to_model
from vble_rt.autodiff.rules import FORWARD_ONLY, RULES
from vble_rt.backends import Backend, driver, gpu_thread, onnx_sessions
from vble_rt.backends.choice import DeviceWarning
from vble_rt.backends.onnx_runtime import OnnxProgram
from vble_rt.backends.rewriting import for_capture
from vble_rt.cli.main import main

without_a_gpu = pytest.mark.skipif(bool(driver.gpu_names()), reason="there is a GPU")


@pytest.fixture
def gpu(monkeypatch):
    """Two pretended GPUs. `events` logs what reaches them; the other members make them fail."""
    gpu = SimpleNamespace(events=[], threads=set(), frozen=False, wrong=(), most_pixels=np.inf)
    bind_output = ort.IOBinding.bind_output

    def session(model, index, capture):
        made = onnx_sessions.cpu_session(model, 1)
        made.captures = capture
        return made

    def watch(name):
        original = getattr(OnnxProgram, name)

        def watched(self, *arguments):
            if self._gpu is None:
                return original(self, *arguments)
            gpu.threads.add(threading.current_thread())
            gpu.events.append(name)
            if name == "_allocate" and np.prod(arguments[0]) / 3 > gpu.most_pixels:
                raise RuntimeError("Failed to allocate memory for requested buffer of size 9")
            if name == "_step" and gpu.frozen and self._session.captures:
                rig, current, feeds = arguments
                arguments = rig, current, vars(self).setdefault("first_feeds", feeds)
            found = original(self, *arguments)
            return found * 1.1 if name == "_read" and self._gpu in gpu.wrong else found

        monkeypatch.setattr(OnnxProgram, name, watched)

    monkeypatch.setattr(driver, "gpu_names", lambda: ("First", "Second"))
    monkeypatch.setattr(onnx_sessions, "cuda_session", session)
    monkeypatch.setattr(ort.IOBinding, "bind_output", lambda io, name, *_: bind_output(io, name))
    for name in "_allocate", "_step", "_read", "_run":
        watch(name)
    yield gpu
    onnx_sessions._copier.cache_clear()


@pytest.mark.filterwarnings("error")
def test_a_gpu_batches_tiles_and_gives_the_cpu_s_result(gpu, photo):
    on_gpu, on_cpu = Restorer(tile=64), Restorer(device="cpu", tile=64, precision="float32")
    wide = np.tile(photo[:32], (1, 9, 1))
    gpu.events.clear()
    found, expected = (one.restore(wide, noise=9, steps=5) for one in (on_gpu, on_cpu))
    assert (found.report.device, expected.report.device) == ("cuda:0", "cpu")
    assert psnr(expected.image, found.image) > 60
    assert psnr(expected.sample(0), found.sample(0)) > 60
    # Two batches hold the tiles, in each of two runs.
    # Nothing is read or allocated between a batch's steps.
    log = "".join("s" if event == "_step" else " " for event in gpu.events)
    assert log.split() == ["sssss"] * 4
    assert len(gpu.threads) == 1
    assert threading.current_thread() not in gpu.threads


def test_a_capture_that_freezes_its_inputs_is_turned_off(gpu, photo, restorer):
    gpu.frozen = True
    with pytest.warns(DeviceWarning, match="CUDA graphs are off on cuda:1"):
        on_gpu = Restorer(device="cuda:1")
    found, expected = (one.restore(photo, noise=9).image for one in (on_gpu, restorer))
    assert psnr(expected, found) > 60


def test_a_wrong_gpu_is_passed_over_or_refused(gpu):
    gpu.wrong = [0]
    assert Restorer().device == "cuda:1"
    with pytest.raises(OSError, match="cuda:0 is unusable: its steps differ from the CPU's"):
        Restorer(device="cuda")
    gpu.wrong = [0, 1]
    with pytest.warns(DeviceWarning, match="Running on the CPU"):
        assert Restorer().device == "cpu"
    with pytest.raises(OSError, match="the last GPU is cuda:1"):
        Restorer(device="cuda:2")


def test_running_out_of_memory_leads_to_smaller_tiles(gpu, photo):
    on_gpu, large = Restorer(tile=128), np.tile(photo, (2, 1, 1))
    gpu.most_pixels = 90 * 90
    found = on_gpu.restore(large, noise=9, steps=1)
    expected = Restorer(device="cpu", tile=85).restore(large, noise=9, steps=1)
    assert psnr(expected.image, found.image) > 60
    assert psnr(expected.std, found.std) > 60
    gpu.most_pixels = 10
    with pytest.raises(MemoryError, match="for the smallest tile"):
        on_gpu.restore(photo[:40, :40], noise=9, steps=1)


@pytest.mark.parametrize(
    "words",
    [
        "CUBLAS failure 3: the resource allocation failed",
        'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":838',
        "CUDA failure 2: out of memory",
    ],
)
def test_a_gpu_that_is_full_from_the_start_is_called_full(monkeypatch, words):
    make = ort.InferenceSession

    def session(model, options, providers, **settings):
        if providers != ["CPUExecutionProvider"]:
            raise RuntimeError(words)
        return make(model, options, providers, **settings)

    monkeypatch.setattr(ort, "InferenceSession", session)
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnx_sessions, "_load_cuda", onnx_sessions._load_cuda.__wrapped__)
    with pytest.raises(MemoryError):
        Backend("onnxruntime", gpu=0).compile({"y": -placeholder("x")})


def test_a_gpu_s_session_is_destroyed_in_the_gpu_s_thread(gpu):
    program = Backend("onnxruntime", gpu=0).compile({"next_x": -placeholder("x", [2])})
    assert program.loop({"x": np.ones(2)}, {}, [{}] * 3)["x"].tolist() == [-1, -1]
    destroyers = []
    weakref.finalize(program._session, lambda: destroyers.append(threading.current_thread()))
    del program
    assert destroyers == [gpu_thread.call(threading.current_thread)]


def test_the_optimiser_does_not_put_back_an_uneven_split(tmp_path):
    whole = placeholder("x", (1, 5))
    parts = {
        f"part_{start}": -apply("Slice", whole, [start], [end], [1])
        for start, end in [(0, 2), (2, 5)]
    }

    def optimised(disabled):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        model = to_model(for_capture(parts)).SerializeToString()
        ort.InferenceSession(model, options, ["CPUExecutionProvider"], disabled_optimizers=disabled)
        return {node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node}

    assert "Split" in optimised([])
    assert "Split" not in optimised(onnx_sessions.UNCAPTURABLE_OPTIMISERS)


def test_a_pickled_restorer_chooses_its_device_again(gpu, monkeypatch):
    pickled = pickle.dumps(Restorer())
    assert pickle.loads(pickled).device == "cuda:0"
    monkeypatch.setattr(driver, "gpu_names", tuple)
    assert pickle.loads(pickled).device == "cpu"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parent_s_thread(gpu):
    Restorer(threads=1)
    child = multiprocessing.get_context("fork").Process(target=Restorer, kwargs={"threads": 1})
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_info_and_bench_tell_a_working_gpu_from_a_wrong_one(gpu, capsys, monkeypatch):
    monkeypatch.setattr("vble_rt.cli.info.LIBRARIES", ["onnxruntime"])
    gpu.wrong = [1]
    assert main(["info"]) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "vble-lapped" in lines["name"]
    assert "works: First" in lines["cuda:0"]
    assert "unusable: its steps differ" in lines["cuda:1"]
    bench = ["bench", "--size=16", "--rounds=1", "--effort=fast"]
    assert main(bench) == 0
    assert "on cuda:0" in capsys.readouterr().out
    monkeypatch.setattr("vble_rt.backends.choice._TOLERANCE", np.inf)
    assert main([*bench, "--device=cuda:1"]) == 1
    assert "does not give the CPU's result" in capsys.readouterr().err


@without_a_gpu
@pytest.mark.filterwarnings("error")
def test_with_no_gpu_auto_is_quiet_and_cuda_fails(capfd):
    assert Restorer().device == "cpu"
    with pytest.raises(OSError, match="no NVIDIA GPU with a working driver"):
        Restorer(device="cuda")
    assert capfd.readouterr() == ("", "")


@without_a_gpu
def test_a_gpu_that_cuda_cannot_use_gets_one_note(monkeypatch, capfd, photo, tmp_path):
    monkeypatch.setattr(driver, "gpu_names", lambda: ("Pretended",))
    np.save(tmp_path / "a.npy", photo[:9, :9])
    line = ["restore", str(tmp_path / "a.npy"), "--noise=9", "-o", str(tmp_path / "out.npy")]
    assert main([*line, "--device=cuda"]) == 1
    assert not (tmp_path / "out.npy").exists()
    assert main(line) == 0
    printed = capfd.readouterr()
    failure, note = printed.err.splitlines()
    assert not printed.out
    assert failure.startswith("vble-rt: cuda:0 is unusable: ")
    assert "install" in failure
    assert note.startswith("vble-rt: note: cuda:0 is unusable: ")


@pytest.mark.parametrize("arguments", [{"device": "gpu"}, {"device": "cuda:x"}, {"backend": "jax"}])
def test_an_unknown_device_or_backend_is_refused(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        Restorer(**arguments)


def test_every_node_has_a_cuda_kernel(photo, graphs):
    assert {*RULES, *FORWARD_ONLY} <= set(KERNELS)
    assert nodes_without_a_kernel({"": apply("Tan", placeholder("x"))}) == ["Tan"]
    restorer = Restorer(device="cpu")
    for boundary in "unknown", "wrap", "reflect":
        for image in photo[:9, :11], photo[:9, :11, 0]:
            restorer.restore(image, "motion:5,30", 2, boundary=boundary, effort="fast", steps=1)
    assert sum("next_mean" in graph for graph in graphs) == 6
    assert not [name for graph in graphs for name in nodes_without_a_kernel(graph)]


@pytest.mark.parametrize("boundary", ["unknown", "wrap"])
def test_a_new_kernel_mask_or_noise_compiles_nothing(photo, rng, graphs, boundary):
    restore = functools.partial(
        Restorer(device="cpu").restore, boundary=boundary, effort="fast", steps=1
    )
    restore(photo[:30, :30], rng.random((9, 9)), noise=2)
    graphs.clear()
    restore(photo[:30, :30], rng.random((9, 9)), noise=5, known=rng.random((30, 30)) < 0.9)
    restore(photo[:30, :30], rng.random((6, 7)), noise=2)
    if boundary == "unknown":
        restore(photo[:27, :29], "disk:3", noise=2)
    assert not graphs
    restore(photo[:50, :40], "disk:3", noise=2)
    assert sorted(next(iter(graph)) for graph in graphs) == ["next_mean", "observed", "scene"]
