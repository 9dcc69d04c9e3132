"""The head's loss on a batch of solved cases."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from vble_models.cases import SIDE, Case
from vble_models.head import Head
from vble_models.losses import error_bar_loss
from vble_rt.finish.data_consistency import Library
from vble_rt.finish.head import HeadView, Turn, run_passes

# Mean squared errors below which a case matters less and less. Real noise is often faint.
_EASY, _EASY_IF_ESTIMATED = 1.5e-4, 4e-5
_ERROR_BAR_WEIGHT = 0.1


def finish_batch(
    head: Head, cases: Sequence[Case], turns: Sequence[Turn]
) -> list[tuple[Tensor, Tensor]]:
    """Each case's scene and standard deviation."""
    device = next(head.parameters()).device
    library = Library(torch, torch.fft, functools.partial(torch.tensor, device=device))
    views = [
        HeadView(case.problem, case.draft, (3, SIDE, SIDE), turn, library)
        for case, turn in zip(cases, turns, strict=True)
    ]
    return run_passes([functools.partial(head, index) for index in range(len(head))], views, torch)


def head_losses(head: Head, cases: Sequence[Case], turns: Sequence[Turn]) -> Tensor:
    """For each case, the log of the share of squared error left, and the error bars' loss."""
    losses = []
    for case, (estimate, std) in zip(cases, finish_batch(head, cases, turns), strict=True):
        frame = case.problem.operator.frame
        start, truth, weights = (
            frame(estimate.new_tensor(planes))
            for planes in (case.draft.scene, case.truth, case.weights)
        )
        before, after = ((scene - truth).square() * weights for scene in (start, frame(estimate)))
        easy = _EASY if case.problem.noise.estimate is None else _EASY_IF_ESTIMATED
        share_left = (after.mean() + easy) / (before.mean() + easy)
        misfit = error_bar_loss((frame(estimate) - truth).detach().square(), frame(std)) * weights
        weight = _ERROR_BAR_WEIGHT / weights.mean().clamp(min=0.05)
        losses.append(torch.stack([share_left.log(), weight * misfit.mean()]))
    return torch.stack(losses)
