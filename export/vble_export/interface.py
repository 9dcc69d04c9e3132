"""What the export stage needs from a model."""

from collections.abc import Iterable
from typing import Protocol

from torch import Tensor, nn

from vble_rt.priors.manifest import Manifest


class Autoencoder(Protocol):
    """A fully convolutional `torch.nn.Module` for NCHW images on a 0-1 scale."""

    manifest: Manifest

    def encode(self, image: Tensor, rate: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The latent, or its mean and standard deviation."""

    def decode(self, latent: Tensor, rate: Tensor) -> Tensor: ...

    def rate_terms(self, latent: Tensor, latent_mean: Tensor) -> dict[str, Tensor]:
        """p(z) as `prior_mean` (0 if left out) and `prior_scale` (1), or `−log p(z)` as
        `latent_nats`. A hyperprior adds its latent as `side` and its cost as `side_nats`."""


class FinishingHead(Protocol):
    """A fully convolutional `torch.nn.Module` that corrects VBLE's mean in a few passes."""

    @property
    def passes(self) -> Iterable[nn.Module]:
        """Each maps `(estimate, memory, pulls, draft_std, unseen, traits, rate)` to a better
        estimate and a new memory. The first gets None as its memory."""

    def std(self, memory: Tensor, rate: Tensor) -> Tensor: ...


class AllParts(nn.Module):
    """Every function of an autoencoder and its head side by side: the graph of a prior file."""

    def __init__(self, model: Autoencoder, head: FinishingHead | None = None) -> None:
        super().__init__()
        self.model, self.head = model, head

    @property
    def head_passes(self) -> int:
        return 0 if self.head is None else len(list(self.head.passes))

    def encode(self, image: Tensor, rate: Tensor) -> dict[str, Tensor]:
        encoded = self.model.encode(image, rate)
        if isinstance(encoded, Tensor):
            return {"encoded": encoded}
        if len(encoded) != 2:
            raise ValueError(
                "an encoder must return the latent, or its mean and standard deviation"
            )
        return dict(zip(("encoded", "encoded_width"), encoded, strict=True))

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        latent, rate = inputs["latent"], inputs["rate"]
        outputs = {
            **self.encode(inputs["image"], rate),
            "decoded": self.model.decode(latent, rate),
            **self.model.rate_terms(latent, inputs["latent_mean"]),
        }
        if self.head is not None:
            guides = inputs["draft_std"], inputs["unseen"], inputs["traits"], rate
            estimate, memory = inputs["draft"], None
            for number, one_pass in enumerate(self.head.passes, 1):
                estimate, memory = one_pass(estimate, memory, inputs[f"pulls_{number}"], *guides)
                outputs |= {f"finished_{number}": estimate, f"memory_{number}": memory}
            outputs["finished_std"] = self.head.std(outputs.pop(f"memory_{number}"), rate)
        return outputs
