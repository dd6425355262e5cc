"""What a file forgets of how its Python original is called."""

from dataclasses import dataclass, field
from typing import Any

from kiln._arguments import FixedArguments
from kiln._model import Model
from kiln._scratch import Scratch


@dataclass
class Origin:
    containers: Any = None
    persistent: frozenset[str] = frozenset()
    fixed: dict[str, FixedArguments] = field(default_factory=dict)
    folder: Scratch | None = None
    """Holds the file itself, for a graph."""

    def teach(self, model: Model) -> Model:
        model._containers, model._persistent = self.containers, self.persistent
        for method, fixed in self.fixed.items():
            model._fixed[method] = fixed.joined(model._fixed.get(method))
        return model
