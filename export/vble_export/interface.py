"""What the export stage needs from a model."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor, nn

from vble_rt.priors.head_inputs import PER_PASS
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

    def __len__(self) -> int: ...

    def __call__(self, index: int, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """One pass, as `vble_rt.finish.head.Pass` describes it."""


class AllParts(nn.Module):
    """Every function of a prior's networks side by side: the graph of a prior file."""

    def __init__(
        self,
        model: Autoencoder,
        head: FinishingHead | None = None,
        estimator: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.model, self.head, self.estimator = model, head, estimator

    @property
    def head_passes(self) -> int:
        return 0 if self.head is None else len(self.head)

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
            feeds = inputs | {"estimate": inputs["draft"]}
            for number in range(1, len(self.head) + 1):
                feeds |= {name: inputs[f"{name}_{number}"] for name in PER_PASS}
                found = self.head(number - 1, feeds)
                feeds["estimate"] = outputs[f"finished_{number}"] = found["finished"]
                if "remembered" in found:
                    feeds["memory"] = outputs[f"memory_{number}"] = found["remembered"]
            outputs["finished_std"] = found["std"]
        if self.estimator is not None:
            outputs |= self.estimator(inputs["observed"], inputs["missing"], inputs["hints"])
        return outputs
