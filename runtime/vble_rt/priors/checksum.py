"""A prior file's checksum: the SHA-256 of all its bytes, with zeros in the checksum's own place."""

import hashlib
import json

import onnx

from vble_rt.priors.manifest import METADATA_KEY

CHECKSUM_KEY = "vble_rt.sha256"

_BLANK = "0" * 64


def sealed(model: onnx.ModelProto, manifest: str) -> bytes:
    """The file's contents. This sets the model's metadata."""
    onnx.helper.set_model_props(model, {METADATA_KEY: manifest, CHECKSUM_KEY: _BLANK})
    model.metadata_props[1].value = hashlib.sha256(model.SerializeToString()).hexdigest()
    return bytes(model.SerializeToString())


def check_seal(model: onnx.ModelProto, contents: bytes) -> None:
    """`model` has been parsed from `contents`, and has a sound manifest."""
    metadata = {item.key: item.value for item in model.metadata_props}
    if CHECKSUM_KEY not in metadata and json.loads(metadata[METADATA_KEY])["format"] == 1:
        return
    stated = metadata.get(CHECKSUM_KEY, _BLANK)
    place, view = contents.rfind(stated.encode()), memoryview(contents)
    digest = hashlib.sha256(view[:place])
    digest.update(_BLANK.encode())
    digest.update(view[place + len(_BLANK) :])
    if digest.hexdigest() != stated:
        raise ValueError("it is damaged: its checksum does not match")
