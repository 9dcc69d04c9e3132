"""`vble-rt export`"""

from argparse import Namespace

from vble_export.sources import check_architecture, export_model, load_model
from vble_models.architectures import from_zoo
from vble_rt.cli import common


def run(options: Namespace) -> None:
    architecture, checkpoint = options.architecture, options.checkpoint
    check_architecture(architecture)
    common.check_outputs([options.output], [checkpoint] if checkpoint else [], options)
    if checkpoint:
        model = load_model(architecture, checkpoint, options.key)
    else:
        model = from_zoo(architecture, options.quality)
    with common.output_file(options.output, options) as temporary:
        export_model(architecture, model, temporary)
