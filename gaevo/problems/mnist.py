"""MNIST, Fashion-MNIST, and anything else that comes as their four IDX files."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Literal

import torch
from torch import Generator, Tensor, nn

from gaevo.core.devices import require_memory
from gaevo.core.errors import GaevoError
from gaevo.models.base import ModelFactory
from gaevo.models.layers import Rescale, Reshape, linear
from gaevo.models.source import Source
from gaevo.problems.dataset import Dataset, fingerprint
from gaevo.settings.kinds import Count, Location, Share

VALIDATION_SHARE = 1 / 12  # 5,000 of 60,000.


class Mnist(Dataset):
    def __init__(
        self,
        model: ModelFactory,
        generator: Generator,
        source: Source | None = None,
        *,
        path: Location,
        batch: Count | Literal["auto"],
        whitening: Share,
    ) -> None:
        images, labels = _read_pair(Path(path), "train")
        test_images, test_labels = _read_pair(Path(path), "t10k")
        if images.shape[1:] != test_images.shape[1:] or len(images) < 2:
            raise GaevoError(f"{path} needs at least two training images, of the same size as its test images.")
        self.fingerprint, self.own = fingerprint(images, labels, test_images, test_labels), model.own
        self.shape, self.metadata = (1, *images.shape[1:]), {"input_shape": list(images.shape[1:])}
        needed = 2 * images.numel() + test_images.numel() + 8 * images[0].numel() ** 2
        require_memory(needed, torch.device("cpu"), "whitening the images", "Use fewer or smaller ones.")
        order = torch.randperm(len(images), generator=generator)
        pixels, labels, held = images[order].flatten(1).float(), labels[order], math.ceil(len(order) * VALIDATION_SHARE)
        self.mean = pixels[held:].mean(0)
        if (centring := source and source.layer(1, Rescale)) and centring.shift.shape == self.mean.shape:
            self.mean = -centring.shift
        self.projection = _whitening(pixels.sub_(self.mean)[held:], whitening)
        first = source.layer(2, nn.Linear) if source and source.layer(3, Reshape) else None
        if first and first.weight.shape == self.projection.shape:
            self.projection = first.weight.detach()
        for rows in pixels.split(4096):
            rows.copy_(rows @ self.projection.T)
        classes = [str(label) for label in range(int(max(labels.max(), test_labels.max())) + 1)]
        training, validation = (pixels[held:], labels[held:]), (pixels[:held], labels[:held])
        network = model(pixels.shape[1], len(classes), pixels[:2].view(2, *self.shape))
        if batch == "auto":  # A convolution's time goes by its rows, and more generations do more than more rows.
            batch = 32 if any(len(segment.shape) > 2 for segment in network.space.segments) else 128
        super().__init__(network, training, validation, (test_images.float(), test_labels), batch, classes)

    def genomes_from(self, source: Source) -> Tensor:
        """A perceptron's first layer includes its run's projection, so the weights are solved for under this one."""
        genomes, first = source.genomes.clone(), source.layer(2, nn.Linear)
        if first and not self.own and first.weight.shape == self.space.segments[0].shape:
            weights = torch.linalg.solve(self.projection.double(), first.weight.detach().double(), left=False)
            genomes[:, : weights.numel()] = weights.flatten()
        return genomes

    def champion(self, genome: Tensor) -> nn.Sequential:
        first, *rest = super().champion(genome)
        if isinstance(first, nn.Linear) and not self.own:  # The projection is linear too, and disappears into it.
            opening: list[nn.Module] = [linear(first.weight.detach() @ self.projection, first.bias)]
        else:
            opening = [linear(self.projection), Reshape(torch.tensor(self.shape)), first]
        return nn.Sequential(nn.Flatten(), Rescale(1.0, -self.mean), *opening, *rest).eval()


def _whitening(centred: Tensor, power: float) -> Tensor:
    """A projection that evens out the variance of the pixels' principal components, and leaves a mean of 1.

    Random steps are equal in all directions, so without it the few strongest components drown the rest.
    """
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(centred))
    variances = variances.clamp(min=0)
    gains = (variances + variances.mean() + 1e-9) ** (-power / 2)
    gains /= (gains.square() * variances).mean().sqrt().clamp(min=1e-9)
    return ((axes * gains) @ axes.T).float()


def _read_pair(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    images, labels = (
        _read_idx(folder, f"{part}-images-idx3-ubyte", 3),
        _read_idx(folder, f"{part}-labels-idx1-ubyte", 1),
    )
    if len(images) != len(labels):
        raise GaevoError(f"{folder} has {len(images):,} {part} images, but {len(labels):,} labels for them.")
    return images, labels.long()


def _read_idx(folder: Path, name: str, axes: int) -> Tensor:
    # Some mirrors have a dot for the second hyphen.
    spellings = [spelling + suffix for spelling in (name, name.replace("-idx", ".idx")) for suffix in ("", ".gz")]
    path = next((folder / spelling for spelling in spellings if (folder / spelling).is_file()), None)
    if path is None:
        raise GaevoError(f"problem.path must be a folder with {name} or {name}.gz in it, and {folder} is not.")
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        magic, *shape = struct.unpack_from(f">{1 + axes}I", content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise GaevoError(f"cannot read {path}: {error}.") from None
    start = 4 * (1 + axes)
    if magic != 0x800 + axes or not 0 < math.prod(shape) == len(content) - start:
        raise GaevoError(f"{path} is cut short, or is not an IDX file of bytes in {axes} dimension(s).")
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=start).view(shape)
