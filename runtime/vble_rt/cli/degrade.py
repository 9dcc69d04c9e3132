"""`vble-rt degrade`"""

from argparse import Namespace

import numpy as np

from vble_rt.base.arrays import unmasked
from vble_rt.base.atomic import atomic_path
from vble_rt.cli import common
from vble_rt.files import check_writable, read_picture, write_picture


def run(options: Namespace) -> None:
    common.check_outputs([options.output], [options.input], options)
    problem = common.degradation_from(options)
    picture = read_picture(options.input, options.channel_axis)
    check_writable(options.output, picture, 1 / options.scale)
    with common.naming(options.input):
        rng = np.random.default_rng(options.seed)
        scenes = (unmasked(picture.page(index)) for index in range(len(picture.pages)))
        pages = np.stack([problem.observe(scene, rng) for scene in scenes])
    with atomic_path(options.output) as temporary:
        write_picture(temporary, pages, picture, 1 / options.scale)
