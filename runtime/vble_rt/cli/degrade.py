"""`vble-rt degrade`"""

from argparse import Namespace

import numpy as np

from vble_rt.base.arrays import unmasked
from vble_rt.cli import common
from vble_rt.files import PictureWriter, check_writable, open_picture, refuse_raw


def run(options: Namespace) -> None:
    common.check_outputs([options.output], [options.input], options)
    problem = common.degradation_from(options)
    grid, rng = common.grid_from(options, 1 / options.scale), np.random.default_rng(options.seed)
    with open_picture(options.input, options.channel_axis) as picture:
        refuse_raw(options.input, picture)
        check_writable(options.output, picture, grid.zoom)
        with common.output_file(options.output, options) as temporary:
            writer = PictureWriter(temporary, picture, grid)
            for index in range(len(picture.pages)):
                scene = unmasked(picture.page(index))
                with common.naming(options.input):
                    observed = problem.observe(scene, rng)
                with common.writing(options.output):
                    writer.put(index, observed)
