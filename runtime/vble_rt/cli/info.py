"""`vble-rt info`"""

from argparse import Namespace
from dataclasses import asdict
from functools import partial
from importlib import import_module
from importlib.metadata import version

from vble_rt.backends import Backend, DeviceError, driver
from vble_rt.backends.backend import LIBRARIES, installed_libraries
from vble_rt.backends.choice import INSTALL, proved
from vble_rt.cli.common import device_notes
from vble_rt.priors.manifest import FORMAT_VERSION
from vble_rt.priors.prior import Prior
from vble_rt.tiling.device_check import probe_steps


def run(options: Namespace) -> None:
    prior = Prior.load(options.model)
    print(f"vble-rt {version('vble-rt')}\n\nPrior: {options.model or 'the bundled one'}")
    fields = {"format": FORMAT_VERSION, **asdict(prior.manifest)}
    fields |= fields.pop("calibration")
    fields["parameters"] = f"{sum(w.known.size for w in prior.graph.weights.values()):,}"
    for name, value in fields.items():
        print(f"  {name:<14}{round(value, 5) if isinstance(value, float) else value}")

    for library in LIBRARIES:
        if library not in installed_libraries():
            print(f"\nBackend {library}: not installed; {INSTALL[library]}")
            continue
        print(f"\nBackend {library} {import_module(library).__version__}")
        for gpu in (None, *range(max(len(driver.gpu_names()), 1))):
            backend = Backend(library, gpu)
            print(f"  {backend.device:<14}{_verdict(prior, backend)}")


def _verdict(prior: Prior, backend: Backend) -> str:
    with device_notes() as notes:
        try:
            if backend.gpu is None:
                probe_steps(prior, backend)
                return "works"
            proved(backend, partial(probe_steps, prior))
        except DeviceError as error:
            return str(error).removeprefix(f"{backend.device} is ")
    working = f"works: {driver.gpu_names()[backend.gpu]}"
    return "; ".join([working, *(str(note.message) for note in notes)])
