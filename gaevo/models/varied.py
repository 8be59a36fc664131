"""A weight that is another for each individual, and that a module can use as it would a plain tensor.

Each use of it comes through `__torch_function__`, which applies the individuals' changes. Products, embeddings and
norms apply them to their output, and whatever else reads the weight gets it written out.

Here each operand has a leading axis of individuals, which has the length 1 if it is the same for all of them.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._C._functorch import is_batchedtensor
from torch.func import vmap
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from gaevo.core.low_rank import Change
from gaevo.models.products import plus_product

FEW_OUTPUTS = 16  # A product that is so narrow is twice as fast with its few weights written out and transposed.
FEW_POSITIONS = 512  # In all of an individual's images.
METADATA = {"__get__", "__len__", "dim", "element_size", "is_contiguous", "is_floating_point", "numel", "size"}
TRANSPOSES = {Tensor.t, torch.t, Tensor.T.__get__, Tensor.mT.__get__}  # type: ignore[attr-defined]


@dataclass
class BatchAxis:
    """`count` individuals, whose rows follow one another along the first axis of a batch of that `size`."""

    count: int
    size: int
    has_rows: dict[Hashable, bool]
    """For each place at which an operand has been seen, whether it was the batch's. Positions, for one, are not."""
    is_learning: bool = False
    """Whether places are still being added. Afterwards, an operand that does not fit them is an error."""

    def holds(self, tensor: Tensor, place: Hashable) -> bool:
        """Whether the first axis of the operand at that `place` is the batch's, or a multiple of it as with beams."""
        if tensor.dim() < 2 or len(tensor) == 1 or isinstance(tensor, nn.Parameter):
            return False
        fits = len(tensor) % self.size == 0
        if self.is_learning:
            self.has_rows[place] = fits and self.has_rows.get(place, True)
        if place not in self.has_rows or (self.has_rows[place] and not fits):
            raise ValueError(f"a layer was given {len(tensor)} rows, which may not be those of the batch.")
        return self.has_rows[place]


class Varied(Tensor):
    """It has the shape of one individual's, but `own` holds the values: `[P, ...]`, or a `Change`.

    With no `axis` it stands for one individual, as under `vmap`.
    """

    own: Tensor | Change
    axis: BatchAxis | None
    origin: str
    """The name of the weight that it is, or that it was worked out from."""

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        with torch._C.DisableTorchFunctionSubclass():
            if function.__name__ in METADATA and not torch.is_tensor(answer := function(*arguments, **keywords)):
                return answer
            if function in TRANSPOSES and isinstance((weight := arguments[0]).own, Change) and weight.dim() == 2:
                return varied(weight.T, _transposed(weight.own), weight.axis, weight.origin)
            shortcut = SHORTCUTS.get(function)
            answer = shortcut(*arguments, **keywords) if shortcut else None
            return _for_each(function.__name__, function, arguments, keywords) if answer is None else answer


def varied(like: Tensor, own: Tensor | Change, axis: BatchAxis | None, origin: str) -> Varied:
    weight = like.as_subclass(Varied)
    weight.own, weight.axis, weight.origin = own, axis, origin
    return weight


def placeholder(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    """It takes no memory. It is NaN, so code that gets round `Varied` and reads it is found out."""
    return torch.full((), math.nan if dtype.is_floating_point else 0, dtype=dtype, device=device).expand(shape)


class _Use:
    """One call of a function with this `weight` among its arguments."""

    def __init__(self, name: str, weight: Varied) -> None:
        self.name, self.axis, self.origin, self.has_rows = name, weight.axis, weight.origin, False

    def operand(self, tensor: Tensor, position: int = 0) -> Tensor:
        if isinstance(tensor, Varied):
            return values_of(tensor)
        if self.axis and self.axis.holds(tensor, (self.origin, self.name, position)):
            self.has_rows = True
            return tensor.unflatten(0, (self.axis.count, -1))
        return tensor[None]

    def result(self, values: Tensor) -> Tensor:
        """As the module expects it. One that has not yet met the batch's rows is still `Varied`."""
        if not self.axis:
            return values[0]
        if self.has_rows:
            return values.flatten(0, 1)
        return varied(placeholder(values.shape[1:], values.dtype, values.device), values, self.axis, self.origin)


def has_few_positions(images: Tensor, weight: Varied) -> bool:
    """Whether a convolution uses this `weight` too seldom to repay writing it out."""
    count = weight.axis.count if weight.axis else 1
    return isinstance(weight.own, Change) and images.numel() // images.shape[1] // count <= FEW_POSITIONS


def values_of(weight: Varied) -> Tensor:
    """`[P, ...]`, written out."""
    return weight.own.written_out() if isinstance(weight.own, Change) else weight.own


def _for_each(name: str, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """The function's result for each individual, with its weights written out."""
    leaves, structure = tree_flatten((arguments, keywords))
    use = _Use(name, next(leaf for leaf in leaves if isinstance(leaf, Varied)))

    def one(own: dict[int, Tensor]) -> Any:
        arguments, keywords = tree_unflatten([own.get(n, leaf) for n, leaf in enumerate(leaves)], structure)
        return function(*arguments, **keywords)

    if not use.axis:
        return one({n: values_of(leaf)[0] for n, leaf in enumerate(leaves) if isinstance(leaf, Varied)})
    operands = {n: use.operand(leaf, n) for n, leaf in enumerate(leaves) if torch.is_tensor(leaf)}
    return tree_map_only(Tensor, use.result, vmap(one)({n: x for n, x in operands.items() if len(x) > 1}))


# The shortcuts have the signatures of PyTorch's functions. One that does not apply gives None.


def _linear(input: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor | None:
    return _affine(input, weight, _transposed(weight.own), bias) if _is_matrix(weight) else None


def _addmm(input: Tensor, mat1: Tensor, mat2: Any, **others: Any) -> Tensor | None:
    return _affine(mat1, mat2, mat2.own, input) if _is_matrix(mat2) and input.dim() == 1 and not others else None


def _matmul(input: Tensor, other: Any, **others: Any) -> Tensor | None:
    return _affine(input, other, other.own, None) if _is_matrix(other) and not others else None


def _affine(inputs: Tensor, weight: Varied, matrix: Tensor | Change, bias: Tensor | None) -> Tensor:
    """x (W + leftᵀ right) + bias, as x W + (x leftᵀ) right + bias. The `matrix` is `[inputs, outputs]`."""
    use = _Use("product", weight)
    own = use.operand(inputs)
    rows = own.reshape(len(own), -1, own.shape[-1])
    is_shared = len(rows) == 1 and not is_batchedtensor(rows)
    if not isinstance(matrix, Change):
        outputs = rows @ matrix
    elif matrix.right.shape[-1] <= FEW_OUTPUTS <= rows.shape[1] and not is_shared:
        outputs = (_transposed(matrix).written_out() @ rows.mT).mT.contiguous()
    else:
        projected = F.linear(matrix.left, rows[0]) if is_shared else matrix.left @ rows.mT
        outputs = plus_product(F.linear(rows, matrix.centre.T), projected.mT, matrix.right)
    if bias is not None:
        outputs += values_of(bias)[:, None] if isinstance(bias, Varied) else bias
    return use.result(outputs.view(len(outputs), *own.shape[1:-1], outputs.shape[-1]))


def _convolution(
    convolve: Callable[..., Tensor], input: Tensor, weight: Any, bias: Any = None, *settings: Any, **others: Any
) -> Tensor | None:
    """One convolution by the centre, and a thin one by the right factor, unless writing the weights out is faster."""
    if not isinstance(weight, Varied) or not isinstance(weight.own, Change) or input.dim() != weight.dim() or others:
        return None
    if input.shape[1] != weight.shape[1] or not has_few_positions(input, weight):  # The first is so for groups.
        return None
    centre, *factors, _ = weight.own

    def low_rank(images: Tensor, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        thin = convolve(images, right.view(-1, *centre.shape[1:]), None, *settings)
        whole = convolve(images, centre, None, *settings)
        outputs = plus_product(whole.flatten(2), left.T, thin.flatten(2))
        return (outputs if bias is None else outputs + bias[:, None]).view_as(whole)

    left, right = (varied(factor[0], factor, weight.axis, weight.origin) for factor in factors)
    return _for_each(convolve.__name__, low_rank, (input, left, right, bias), {})


def _embedding(input: Tensor, weight: Any, max_norm: float | None = None, **for_gradients: Any) -> Tensor | None:
    if not (_is_matrix(weight) and isinstance(weight.own, Change)) or max_norm is not None:
        return None
    use, (centre, left, right, _) = _Use("embedding", weight), weight.own
    own = use.operand(input)
    tokens = own.reshape(len(own), -1).long()
    chosen = left.gather(2, tokens[:, None].expand(*left.shape[:2], -1))
    outputs = plus_product(F.embedding(tokens, centre), chosen.mT, right)
    return use.result(outputs.view(len(outputs), *own.shape[1:], outputs.shape[-1]))


def _layer_norm(input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    if isinstance(input, Varied) or not isinstance(weight, Varied) or weight.dim() != 1:
        return None
    use = _Use("layer_norm", weight)
    own = use.operand(F.layer_norm(input, normalized_shape, eps=eps))
    outputs = own * _along_last(weight, own)
    return use.result(outputs if bias is None else outputs.add_(_along_last(bias, own)))


def _mul(input: Any, other: Any, **others: Any) -> Tensor | None:
    """As in an RMS norm."""
    weight, rows = (input, other) if isinstance(input, Varied) else (other, input)
    if others or not isinstance(weight, Varied) or weight.dim() != 1 or not torch.is_tensor(rows) or rows.dim() < 2:
        return None
    use = _Use("mul", weight)
    own = use.operand(rows)
    return use.result(own * _along_last(weight, own))


def _along_last(vector: Tensor, like: Tensor) -> Tensor:
    return values_of(vector).view(-1, *[1] * (like.dim() - 2), len(vector)) if isinstance(vector, Varied) else vector


def _is_matrix(weight: Any) -> bool:
    """Whether it is one that `vmap` would not do as well with."""
    return isinstance(weight, Varied) and weight.dim() == 2 and (isinstance(weight.own, Change) or bool(weight.axis))


def _transposed(matrix: Any) -> Any:
    return Change(matrix.centre.T, matrix.right, matrix.left, {}) if isinstance(matrix, Change) else matrix.mT


SHORTCUTS: dict[Any, Callable[..., Tensor | None]] = {
    F.linear: _linear,
    torch.addmm: _addmm,  # Hugging Face's Conv1D.
    **dict.fromkeys([torch.matmul, Tensor.matmul, Tensor.__matmul__], _matmul),
    **{convolve: partial(_convolution, convolve) for convolve in (F.conv1d, F.conv2d, F.conv3d)},
    F.embedding: _embedding,
    F.layer_norm: _layer_norm,
    **dict.fromkeys([torch.mul, Tensor.mul, Tensor.__mul__], _mul),
}
