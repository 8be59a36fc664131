"""The champion of an earlier run, which a new one starts from."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.models.assembly import OWN, layer_names, make_layer, own_module, tensors_of_layer
from gaevo.models.copies import sharing
from gaevo.models.probe import require_same_answers


class Source(NamedTuple):
    """The `tensors` and the `note` of its file, and its `genomes`: the champion's, or those of a whole front."""

    genomes: Tensor
    tensors: dict[str, Tensor]
    note: dict[str, Any]

    @property
    def metadata(self) -> dict[str, Any]:
        return self.note["about"]

    @property
    def names(self) -> list[str]:
        """Of its layers."""
        return (self.note["layers"] or [])[1:]

    @property
    def hidden(self) -> list[int]:
        """The widths of its linear layers but the last."""
        return [len(self.tensors[f"{index}.weight"]) for index, name in enumerate(self.names) if name == "linear"][:-1]

    def layer[Layer: nn.Module](self, index: int, kind: type[Layer]) -> Layer | None:
        """Its layer at `index`, if it has one of that kind there."""
        if not -len(self.names) <= index < len(self.names) or self.names[index] == OWN:
            return None
        layer = make_layer(self.names[index], tensors_of_layer(self.tensors, index % len(self.names)))
        return layer if isinstance(layer, kind) else None

    def only[Layer: nn.Module](self, name: str, kind: type[Layer]) -> Layer | None:
        """Its layer of that name, if it has one."""
        return self.layer(self.names.index(name), kind) if name in self.names else None

    def filled(self, module: nn.Module) -> nn.Module:
        """The user's module with the champion's frozen weights and buffers too, if it is the same module."""
        if OWN not in self.names:
            return module
        module = own_module(module, tensors_of_layer(self.tensors, self.names.index(OWN)), self.metadata)
        require_same_answers(sharing(module), self.note.get("probe"))
        return module

    def require_same_layers(self, champion: nn.Sequential | Tensor) -> None:
        """`champion` is what the new run makes of this genome. With other layers it would mean something else."""
        if isinstance(champion, Tensor) or not self.names:
            return
        then = _outline(self.note["layers"], self.tensors)
        if then != (now := _outline(layer_names(champion), champion.state_dict())):
            raise GaevoError(
                f"the champion of start is ({then}), but this run's would be ({now}). Give this run the same model "
                "settings as that one, which are in its config.yaml."
            )


def _outline(names: list[str], tensors: dict[str, Tensor]) -> str:
    words = [] if names[0] == "sequential" else [names[0]]
    for index, name in enumerate(names[1:]):
        if name == "linear":
            outputs, inputs = tensors[f"{index}.weight"].shape
            name = f"linear {inputs} to {outputs}" + ("" if f"{index}.bias" in tensors else " with no bias")
        if name not in ("logit_adjustment", "clamp"):  # They follow from the problem, and change no gene's meaning.
            words.append("your module" if name == OWN else name)
    return ", ".join(words)
