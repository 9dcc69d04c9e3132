"""The shapes of what a finishing head reads. `finish/` computes the values."""

PULLS, TRAITS = 2, 8


def head_input_shapes(channels: int, size: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    planes = {"estimate": channels, "pulls": PULLS * channels, "unseen": channels, "draft_std": 1}
    shapes: dict[str, tuple[int, ...]] = {name: (1, count, *size) for name, count in planes.items()}
    return shapes | {"traits": (1, TRAITS, 1, 1), "rate": ()}
