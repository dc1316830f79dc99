"""Code of your own, run while `fit` trains."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dglwa.training.trainer import Trainer


class Callback:
    """Override any of the three methods, and give `fit` a list of instances as `callbacks`.

    Each gets the trainer, whose `model()` is the `LinkModel` as it stands. Under `torchrun` they
    are called on every rank, where that method is not available.

    Examples
    --------
    >>> class StopWhenGood(dglwa.Callback):
    ...     def on_epoch_end(self, trainer, record):
    ...         return record.get("mrr", 0) > 0.05
    >>> run = dglwa.fit(g, dim=10, callbacks=[StopWhenGood()])
    """

    def on_train_begin(self, trainer: "Trainer") -> None:
        """Before the first step, also when a run is resumed."""

    def on_epoch_end(self, trainer: "Trainer", record: dict[str, Any]) -> bool | None:
        """Return True to stop training, after which the run is finished as usual.

        `record` has the `epoch` and its mean `loss`; and `mrr` and `wa_mrr`, if it was validated.
        """
        return None

    def on_train_end(self, trainer: "Trainer") -> None:
        """Once the parameters are back at their best epoch."""
