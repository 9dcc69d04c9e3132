"""`vble-rt freeze`"""

from argparse import Namespace

from vble_rt.cli import common


def run(options: Namespace) -> None:
    common.check_outputs([options.output], [], options)
    blur, known = common.blur_from(options), common.known_from(options)
    noise, restorer = common.noise_from(options), common.restorer_from(options)
    with common.output_file(options.output, options) as temporary:
        restorer.freeze(
            temporary,
            options.shape,
            blur,
            options.scale,
            known,
            noise,
            options.boundary,
            colour=False if options.bands else "auto",
            reduction=options.reduction,
            **common.solver_settings(options),
        )
