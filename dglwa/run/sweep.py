"""Hyper-parameter search on Optuna. It never looks at the test split."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import optuna
import yaml
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from dglwa.config.settings import Config
from dglwa.data.builtin import paths_of
from dglwa.data.load import read_flat, unwrapped
from dglwa.errors import InputError, out_of_memory
from dglwa.evaluation.link_evaluator import link_task
from dglwa.files import check_output, write_text
from dglwa.progress import log
from dglwa.run.fit import begin, train_model
from dglwa.run.prepare import fingerprint, prepare
from dglwa.run.weights import implied_by
from dglwa.settings import Settings, dotted, merge, read_yaml, setting
from dglwa.training.callbacks import Callback
from dglwa.training.group import SINGLE_PROCESS
from dglwa.training.loop import State
from dglwa.training.sharded_ranking import measure
from dglwa.training.trainer import Trainer

_MARKER = ".sweep"  # not a lock file, which filelock may delete on release
_OUTPUTS = {"study.log": b'{"op_code"', "trials.yaml": b"- trial: "}  # and how each begins


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False


class SweepOptions(Settings):
    space: dict[str, list[Any] | Range] = setting(
        ...,
        "For each setting, a list of values or `{low, high, log}`. A list of mappings sets several "
        "together.",
        min_length=1,
    )
    base: dict[str, Any] = setting({}, "The settings of every trial.")
    method: Literal["grid", "tpe"] = setting("tpe", "A grid takes lists only.")
    trials: int | None = setting(
        None, "In all, over every worker. By default the whole grid, or 30.", ge=1
    )
    prune: bool = setting(
        True, "Stop a trial whose validation is below the median of earlier ones."
    )
    storage: str | None = setting(
        None, "An Optuna database URL. By default a journal in the output folder."
    )
    name: str = setting("dglwa", "The study's name in that storage.")


def sweep(source: Any, config: str | Path | Mapping[str, Any], out: str | Path) -> dict[str, Any]:
    """Search for the settings with the best validation WaMRR; write them to `best.yaml` in `out`.

    Calling it again resumes. Workers that share `out` share the study.

    Parameters
    ----------
    source
        Anything that `fit` takes.
    config
        A YAML file or a dict, with the `space` to search and perhaps `base`, `method`, `trials`,
        `prune` and `storage`.
    out
        The study's folder.

    Examples
    --------
    >>> space = {"space": {"learning_rate": [0.03, 0.1]}, "method": "grid"}
    >>> best = dglwa.sweep(g, space | {"base": {"dim": 10, "epochs": 2}}, "search")
    """
    options = SweepOptions.parse(read_yaml(config) if isinstance(config, str | Path) else config)
    out = Path(out)
    check_outputs(
        out, paths_of(source) + ([Path(config)] if isinstance(config, str | Path) else [])
    )
    source = unwrapped(source)
    base = merge(implied_by(source), options.base)
    check_space(options, base)
    flat = read_flat(source, Config.parse(base).data)
    # Trials are comparable only on one validation split.
    split = {} if len(flat.valid) else {"split": Config.parse(base).data.seed}
    study = _open_study(options, out, {"data": fingerprint(flat)} | split)
    lists = [range(len(values)) for values in options.space.values() if isinstance(values, list)]
    total = (
        min(options.trials or math.inf, math.prod(map(len, lists)))
        if options.method == "grid"
        else options.trials or 30
    )

    def objective(trial: optuna.Trial) -> float:
        settings = merge(
            base, *(_suggest(trial, key, values) for key, values in options.space.items())
        )
        trial.set_user_attr("settings", settings)
        start, earlier = prepare(flat, settings, SINGLE_PROCESS)
        if not start.config.has_embedding or start.flat.arriving:
            raise InputError("A sweep tunes an embedding, on a split at random or by time.")
        trainer = begin(start, earlier, SINGLE_PROCESS)
        if not len(valid := start.held_out.triples("valid")):
            raise InputError("A sweep needs validation triples.")
        train_model(start, trainer, State(), callbacks=[_Pruning(trial)])
        task = link_task(start.held_out, valid, start.config.evaluation)
        return float(measure(task, trainer)["wa_mrr"])

    while True:
        with FileLock(out / ".study.lock"):
            if (trial := _next_trial(study, options, out, total, lists)) is None:
                return _write_best(study, out)
            # The lock dies with its process, which is how others know that a trial was abandoned.
            running = FileLock(out / f".trial-{trial.number}.lock").acquire()
            trial.set_user_attr("folder", str(out.resolve()))
        with running:
            _run_trial(study, trial, objective)
        with FileLock(out / ".study.lock"):
            if study.get_trials(states=[TrialState.COMPLETE]):
                _write_best(study, out)


class _Pruning(Callback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        if "wa_mrr" in record:
            self.trial.report(record["wa_mrr"], record["epoch"])
            if self.trial.should_prune():
                raise optuna.TrialPruned


def check_space(options: SweepOptions, base: dict[str, Any]) -> None:
    for key, values in options.space.items():
        if isinstance(values, Range) and (
            options.method == "grid" or values.low > values.high or (values.log and values.low <= 0)
        ):
            raise InputError(
                f"space.{key}: a range needs method = tpe, low <= high, and low > 0 if it is "
                "logarithmic."
            )
        choices = [values.low, values.high] if isinstance(values, Range) else values
        if not choices:
            raise InputError(f"space.{key} is empty.")
        for choice in (value if isinstance(value, dict) else {key: value} for value in choices):
            Config.parse(merge(base, choice))
            for name in dotted(merge(choice)):
                if name == "seed" or name.startswith(("data.", "evaluation.")):
                    raise InputError(
                        f"{name} changes what trials are judged on, so it belongs under `base`."
                    )


def check_outputs(out: Path, inputs: Sequence[str | Path]) -> None:
    for name in (*_OUTPUTS, "best.yaml"):
        check_output(out / name, inputs)


def _is_sweep_or_empty(out: Path) -> bool:
    """Version 0.3.0 wrote no marker, so its folders are known by what they hold."""
    names = {path.name for path in out.iterdir()}
    if not names or names & {_MARKER, ".study.lock"}:
        return True
    return any((out / n).read_bytes().startswith(_OUTPUTS[n]) for n in names & _OUTPUTS.keys())


def _open_study(options: SweepOptions, out: Path, data: dict[str, int]) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if out.exists() and not (out.is_dir() and _is_sweep_or_empty(out)):
        raise InputError(f"{out} exists and is not a sweep. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    with FileLock(out / ".study.lock"):
        journal = out / "study.log"
        if journal.exists():  # a kill can cut the last record short
            with _JournalLock(out), journal.open("rb+") as file:
                file.truncate(file.read().rfind(b"\n") + 1)
        study = optuna.create_study(
            storage=options.storage
            or JournalStorage(JournalFileBackend(str(journal), _JournalLock(out))),  # type: ignore[arg-type]
            pruner=optuna.pruners.MedianPruner(n_warmup_steps=2)
            if options.prune
            else optuna.pruners.NopPruner(),
            study_name=options.name,
            direction="maximize",
            load_if_exists=True,
        )
        identity = yaml.safe_dump(options.model_dump(include={"space", "base", "method"}) | data)
        if study.user_attrs.get("identity", identity) != identity:
            raise InputError(
                f"The study in {out} has other data, base settings or space. Choose another --out."
            )
        study.set_user_attr("identity", identity)
    return study


class _JournalLock(FileLock):
    """Optuna's own lock would outlive a killed worker."""

    def __init__(self, out: Path) -> None:
        super().__init__(out / ".journal.lock")


def _next_trial(
    study: optuna.Study, options: SweepOptions, out: Path, total: float, lists: list[range]
) -> optuna.Trial | None:
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        if trial.user_attrs.get("folder", str(out.resolve())) == str(out.resolve()) and _is_free(
            out / f".trial-{trial.number}.lock"
        ):
            study.tell(trial.number, state=TrialState.FAIL)
    counted = [
        t
        for t in study.trials
        if t.state != TrialState.WAITING
        and (t.state != TrialState.FAIL or "refused" in t.user_attrs)
    ]
    if len(counted) >= total:
        return None
    if options.method == "grid" and not study.get_trials(states=[TrialState.WAITING]):
        taken = [t.system_attrs.get("fixed_params") for t in counted]
        points = (
            dict(zip(options.space, point, strict=True)) for point in itertools.product(*lists)
        )
        study.enqueue_trial(next(point for point in points if point not in taken))
    # Seeded by its place, so that a resumed sweep tries what an unbroken one would have.
    study.sampler = optuna.samplers.TPESampler(seed=len(counted))
    return study.ask()


def _is_free(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            return True
    except Timeout:
        return False


def _suggest(trial: optuna.Trial, key: str, values: list[Any] | Range) -> dict[str, Any]:
    if isinstance(values, list):
        value = values[trial.suggest_categorical(key, list(range(len(values))))]
    elif (
        isinstance(values.low, int)
        and isinstance(values.high, int)
        and not isinstance(getattr(Config.dotted_fields().get(key), "default", None), float)
    ):
        value = trial.suggest_int(key, values.low, values.high, log=values.log)
    else:
        value = trial.suggest_float(key, values.low, values.high, log=values.log)
    return value if isinstance(value, dict) else {key: value}


def _run_trial(study: optuna.Study, trial: optuna.Trial, objective: Any) -> None:
    try:
        value = objective(trial)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
        log.info("Trial %d was pruned.", trial.number)
    except (InputError, MemoryError, RuntimeError) as error:
        if not (refusal := str(error) if isinstance(error, InputError) else out_of_memory(error)):
            raise
        trial.set_user_attr("refused", refusal)
        study.tell(trial, state=TrialState.FAIL)
        log.warning("Trial %d was refused: %s", trial.number, refusal)
    else:
        study.tell(trial, value)
        log.info("Trial %d: validation WaMRR %.4f.", trial.number, value)


def _write_best(study: optuna.Study, out: Path) -> dict[str, Any]:
    rows = [
        {"trial": t.number, "state": t.state.name.lower(), "wa_mrr": t.value}
        | {k: v for k, v in t.user_attrs.items() if k != "folder"}
        for t in study.trials
    ]
    write_text(out / "trials.yaml", yaml.safe_dump(rows, sort_keys=False, allow_unicode=True))
    if not study.get_trials(states=[TrialState.COMPLETE]):
        reason = next(
            (row["refused"] for row in rows if "refused" in row),
            "Other workers may still be running theirs.",
        )
        raise InputError(f"No trial has finished. {reason}")
    best = rows[study.best_trial.number]
    write_text(
        out / "best.yaml", yaml.safe_dump(best["settings"], sort_keys=False, allow_unicode=True)
    )
    return best
