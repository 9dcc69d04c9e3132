"""The head's loss on a batch of solved cases."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vble_models.cases import SIDE, Case
from vble_models.head import Head
from vble_rt.base.arrays import Array
from vble_rt.finish.data_consistency import Pulls
from vble_rt.finish.head import Turn

_EASY = 1.5e-4  # a mean squared error below which a case matters less and less
_ROUNDING_VARIANCE = 1 / 12 / 255**2
_ERROR_BAR_WEIGHT = 0.1
_COVERAGE = 0.9
_REACH = NormalDist().inv_cdf(0.5 + _COVERAGE / 2)
# Errors have heavier tails than a normal's, whose own power of 2 would widen every interval.
_POWER, _NORMAL_MOMENT = 1.5, 0.86
_WILDEST = 20.0  # in standard deviations; larger errors would drown the rest of the batch


def finish_batch(head: Head, cases: Sequence[Case], turn: Turn) -> list[tuple[Tensor, Tensor]]:
    """Each case's scene and standard deviation, as the runtime's `run_head` would give them."""
    device = next(head.parameters()).device

    def tensor(array: Array) -> Tensor:
        return torch.from_numpy(array).to(device)

    def batch(items: Iterable[Tensor]) -> Tensor:
        turned: Tensor = turn.apply(torch.stack([_padded(planes) for planes in items]), torch)
        return turned.contiguous()

    def scenes_of(stacked: Tensor) -> list[Tensor]:
        return [
            (planes if len(scene) == 3 else planes.mean(0, keepdim=True))[
                :, : scene.shape[1], : scene.shape[2]
            ]
            for planes, scene in zip(turn.undo(stacked, torch), starts, strict=True)
        ]

    drafts = [case.draft for case in cases]
    pullers = [Pulls(case.operator, case.draft, tensor, torch.fft) for case in cases]
    starts = [tensor(draft.scene) for draft in drafts]
    rate = tensor(np.array([draft.rate for draft in drafts], np.float32)).view(-1, 1, 1, 1)
    guides = (
        batch(tensor(draft.std) for draft in drafts),
        batch(_rgb(tensor(draft.unseen)) for draft in drafts),
        tensor(np.stack([puller.traits for puller in pullers]))[..., None, None],
        rate,
    )
    estimates, memory = starts, None
    for one_pass in head.passes:
        pulls = (
            _rgb(puller(None if estimate is start else estimate - start)).flatten(0, 1)
            for puller, estimate, start in zip(pullers, estimates, starts, strict=True)
        )
        improved, memory = one_pass(batch(map(_rgb, estimates)), memory, batch(pulls), *guides)
        estimates = scenes_of(improved)
    assert memory is not None
    return list(zip(estimates, scenes_of(head.std(memory, rate)), strict=True))


def head_losses(head: Head, cases: Sequence[Case], turn: Turn) -> Tensor:
    """For each case, the log of the share of squared error left, and the error bars' loss."""
    losses = []
    for case, (estimate, std) in zip(cases, finish_batch(head, cases, turn), strict=True):
        frame, draft = case.operator.frame, case.draft
        start, truth = estimate.new_tensor(draft.scene), estimate.new_tensor(case.truth)
        is_exact = not (case.operator.filters or draft.noise)
        counted = estimate.new_tensor(~draft.known if is_exact else 1.0)
        before, after = (frame(scene - truth).square() * counted for scene in (start, estimate))
        share_left = (after.mean() + _EASY) / (before.mean() + _EASY)
        misfit = _error_bar_loss(after.detach(), frame(std)) * counted
        weight = _ERROR_BAR_WEIGHT / counted.mean().clamp(min=0.05)
        losses.append(torch.stack([share_left.log(), weight * misfit.mean()]))
    return torch.stack(losses)


def _error_bar_loss(squared_error: Tensor, std: Tensor) -> Tensor:
    """Mostly the quantile loss of the 90% interval, which holds for errors of any distribution."""
    ratio = (squared_error + _ROUNDING_VARIANCE).sqrt() / std
    likelihood = ratio.clamp(max=_WILDEST) ** _POWER / (_POWER * _NORMAL_MOMENT) - ratio.log()
    excess = torch.log((squared_error + 1e-12).sqrt() / (_REACH * std))
    return 3 * (functional.relu(excess) - (1 - _COVERAGE) * excess) + 0.25 * likelihood


def _rgb(planes: Tensor) -> Tensor:
    return planes.expand(*planes.shape[:-3], 3, -1, -1)


def _padded(planes: Tensor) -> Tensor:
    rows, columns = (SIDE - side for side in planes.shape[1:])
    return functional.pad(planes, (0, columns, 0, rows), "replicate") if rows or columns else planes
