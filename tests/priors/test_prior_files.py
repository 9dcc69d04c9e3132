"""A prior file is untrusted input."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from vble_rt import Restorer
from vble_rt.priors.manifest import METADATA_KEY
from vble_rt.priors.prior import Prior

MANIFEST = {"format": 1, "name": "tiny", "stride": 2, "channels": 1, "family": "gaussian"}


def tiny_prior(**changes):
    def planes(name, channels):
        return helper.make_tensor_value_info(name, 1, ["n", channels, "h", "w"])

    graph = helper.make_graph(
        [
            helper.make_node("SpaceToDepth", ["image"], ["encoded"], blocksize=2),
            helper.make_node("Mul", ["latent", "gain"], ["scaled"]),
            helper.make_node("DepthToSpace", ["scaled"], ["decoded"], blocksize=2),
        ],
        "tiny",
        [planes("image", 1), planes("latent", 4)],
        [planes("encoded", 4), planes("decoded", 1)],
        [numpy_helper.from_array(np.ones(1, np.float32), "gain")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(model, {METADATA_KEY: json.dumps(MANIFEST | {"margin": 0} | changes)})
    return model


def load(contents, folder):
    (folder / "prior.onnx").write_bytes(contents)
    return Restorer(folder / "prior.onnx", "cpu")


def test_the_sound_one_works_and_no_shorter_part_of_it_loads(tmp_path, photo):
    whole = tiny_prior().SerializeToString()
    result = load(whole, tmp_path).restore(photo[..., 0], noise=1, steps=200)
    assert np.abs(result.image - photo[..., 0]).mean() < 1
    for length in range(len(whole)):
        with pytest.raises(ValueError, match=r"prior\.onnx: not a"):
            load(whole[:length], tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 3}, "upgrade vble-rt"),
        ({"format": 2}, "checksum does not match"),
        ({"stride": 1}, "does not work at the manifest's stride of 1"),
        ({"stride": 0}, "stride cannot be 0"),
        ({"channels": 3}, "channels are 3, and the graph's are 1"),
        ({"head": 2}, "head is 2, and the graph's is 0"),
        ({"rates": [1, 2]}, "gives rates, and the graph has one rate"),
        ({"rates": [1]}, "rates cannot be"),
        ({"family": ["uniform"]}, "manifest is damaged"),
        ({"name": "\x1b[2J"}, "name cannot be"),
    ],
)
def test_a_manifest_that_is_wrong(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        load(tiny_prior(**changes).SerializeToString(), tmp_path)


def test_a_graph_that_works_at_one_size_only(tmp_path):
    model = tiny_prior()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.ones((2, 3), "f"), "gain"))
    with pytest.raises(ValueError, match="does not work"):
        load(model.SerializeToString(), tmp_path)


def external(graph):
    onnx.external_data_helper.set_external_data(graph.initializer[0], "../secret")


def huge(graph):
    graph.initializer.append(numpy_helper.from_array(np.array([10**6, 10**6]), "size"))
    graph.node.insert(0, helper.make_node("Expand", ["gain", "size"], ["many"]))
    graph.node.insert(1, helper.make_node("ReduceMean", ["many"], ["one"]))
    graph.node[3].input[1] = "one"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (external, "weights in other files"),
        (huge, "Expand node makes a tensor far larger than the image"),
        (lambda graph: setattr(graph.node[1], "domain", "com.example"), "domain 'com.example'"),
        (lambda graph: setattr(graph.node[1], "op_type", "Loop"), "operator 'Loop'"),
        (lambda graph: setattr(graph.initializer[0], "raw_data", b"\xff" * 4), "not finite"),
        (lambda graph: graph.output.pop(), "lacks decoded"),
        (lambda graph: graph.node.pop(1), "damaged"),
    ],
)
def test_a_graph_that_is_wrong(tmp_path, spoil, cause):
    model = tiny_prior()
    spoil(model.graph)
    with pytest.raises(ValueError, match=cause):
        load(model.SerializeToString(), tmp_path)


def test_changed_bytes_give_a_result_or_a_message(tmp_path, rng, capfd):
    whole, refused = np.frombuffer(tiny_prior().SerializeToString(), np.uint8), 0
    for place in range(len(whole)):
        changed = whole.copy()
        changed[place] ^= 1 << rng.integers(8)
        try:
            result = load(changed.tobytes(), tmp_path).restore(np.eye(4), noise=0.1, steps=1)
            assert np.isfinite(result.image).all()
        except (ValueError, OSError):
            refused += 1
    assert len(whole) / 2 < refused < len(whole)
    assert capfd.readouterr() == ("", "")


def test_any_flipped_bit_of_a_saved_prior_is_refused(tmp_path, rng):
    path = tmp_path / "prior.onnx"
    load(tiny_prior().SerializeToString(), tmp_path).prior.save(path)
    assert Prior.load(path).manifest.name == "tiny"
    whole = path.read_bytes()
    for place, bit in enumerate(rng.integers(8, size=len(whole)).tolist()):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"prior\.onnx: not a"):
            Prior.load(path)


def test_a_head_of_format_1_runs_on_the_inputs_that_it_knows(tmp_path, photo, rng):
    model = tiny_prior(head=1)
    graph, describe = model.graph, helper.make_tensor_value_info
    graph.input.extend(describe(name, 1, None) for name in ("draft", "pulls_1", "rate"))
    graph.output.extend(describe(name, 1, None) for name in ("finished_1", "finished_std"))
    constants = {"mix": np.array([0, 1], "f").reshape(1, 2, 1, 1), "error": np.float32(0.02)}
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    for kind, inputs, output in [
        ("Conv", "pulls_1 mix", "pull"),
        ("Add", "draft pull", "finished_1"),
        ("Sub", "draft draft", "zeros"),
        ("Add", "zeros error", "errors"),
        ("Div", "errors rate", "finished_std"),
    ]:
        graph.node.append(helper.make_node(kind, inputs.split(), [output]))
    restorer, y = load(model.SerializeToString(), tmp_path), photo[..., 0]
    result = restorer.restore(y, noise=4, data_range=(0, 255))
    assert np.abs(result.image - y).max() < 3  # the pull has undone the prior's shrinking
    np.testing.assert_allclose(result.std, 0.02 * 255, rtol=0.01)
    noisy = y + rng.normal(0, 12, y.shape)
    assert restorer.restore(noisy).report.noise == pytest.approx(12, rel=0.25)
